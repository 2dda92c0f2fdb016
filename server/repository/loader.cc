#include "server/repository/loader.h"

#include <malloc.h>

#include "server/diagnostics/errors.h"
#include "server/models/onnx_model.h"
#include "server/repository/config_tensors.h"
#include "server/repository/describe.h"

namespace cameo::server {
namespace {

// Without the trim, malloc would keep the memory that a model frees.
void destroy_and_trim(const Model* model) {
  delete model;
  malloc_trim(0);
}

}  // namespace

ServablePtr Loader::load(const Config& config, int64_t version, const std::shared_ptr<Statistics>& statistics,
                         FileStamps& files, const std::stop_token& stop) const {
  for (const std::string& path : config.data_files()) files.add(path);
  if (!config.steps().empty()) {
    return std::make_shared<Ensemble>(describe_ensemble(config, version), statistics, dispatch);
  }
  const Time start = Clock::now();
  ModelOptions options = config.engine_options(defaults.engine);
  options.stop = stop;
  options.state = state_pairs(config);
  options.may_be_state = [&](const std::string& input) { return config.may_be_state(input); };
  options.before_reading = [&](const std::string& path) { files.add(path); };
  const std::shared_ptr<const Model> model(new Model(engine, config.onnx_file(version), options), destroy_and_trim);
  auto servable = std::make_shared<OnnxModel>(
      describe_model(config, version, model->info(), model->state_pairs(), defaults), statistics, model, scheduler);

  for (const WarmupSample& sample : warmup_samples(config)) {
    for (uint32_t i = 0; i < sample.count; ++i)
      naming("warm-up", sample.name, [&] { servable->warm_up(sample.inputs, stop); });
  }
  malloc_trim(0);
  statistics->record_load(Clock::now() - start);
  return servable;
}

}  // namespace cameo::server

#include "server/repository/loader.h"

#include <absl/cleanup/cleanup.h>
#include <malloc.h>

#include <algorithm>

#include "server/models/generative_model.h"
#include "server/repository/config_tensors.h"
#include "server/repository/describe.h"
#include "tasks/file_input.h"
#include "tasks/folders/labels.h"
#include "tasks/folders/layout.h"
#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

// Without the trim, malloc would keep the memory that a model frees.
void destroy_and_trim(const Model* model) {
  delete model;
  malloc_trim(0);
}

TaskSettings task_settings(const Config& config, const ModelSpec& spec) {
  TaskSettings settings{config.picture_settings()};
  for (const TensorSpec& output : spec.signature.outputs) {
    if (output.labels && settings.labels.empty() && !config.data_files().empty()) settings.labels = *output.labels;
  }
  while (!settings.labels.empty() && settings.labels.back().empty()) settings.labels.pop_back();
  return settings;
}

// The runs of a task go straight to the graph. So a config that feeds the graph, or hides some of its outputs, leaves
// no room for a task that would bypass it.
bool is_bypassed(const ModelSpec& spec, const ModelInfo& graph, const Task& task) {
  const std::string_view input = tasks::file_input_of(task.info());
  if (input != tasks::kTable && input != tasks::kImage) return false;
  const auto is_hidden = [&](const Port& output) { return !spec.signature.outputs.find(output.name); };
  return spec.keeps_sequences || !spec.signature.batch_inputs.empty() ||
         (input == tasks::kTable && std::ranges::any_of(graph.outputs, is_hidden));
}

TaskSetup load_task(const Config& config, const ModelSpec& spec, const ModelLocation& location, const Model& model,
                    const ModelOptions& options) {
  TaskSetup setup;
  const std::optional<Error> error = attempt_unless(
      [&] { return options.stop.stop_requested(); },
      [&] { setup = read_task(location, model.info(), options.before_reading, task_settings(config, spec)); });
  if (error) throw Error(*error);
  if (setup.task && is_bypassed(spec, model.info(), *setup.task)) {
    return {.why_no_task = "it has state or batch inputs, or its config hides an output"};
  }
  return setup;
}

}  // namespace

ServablePtr Loader::load(const Config& config, int64_t version, const std::shared_ptr<Statistics>& statistics,
                         FileStamps& files, const std::stop_token& stop) const {
  for (const std::string& path : config.data_files()) files.add(path);
  if (!config.steps().empty()) {
    return std::make_shared<Ensemble>(describe_ensemble(config, version), statistics, dispatch);
  }
  const Time start = Clock::now();
  // A load that fails has often filled the heap, and requests would be refused until malloc gave that back.
  const absl::Cleanup trim = [] { malloc_trim(0); };
  ModelOptions options = config.engine_options(defaults.engine);
  options.stop = stop;
  options.state = state_pairs(config);
  options.may_be_state = [&](const std::string& input) { return config.may_be_state(input); };
  options.before_reading = [&](const std::string& path) { files.add(path); };
  const ModelLocation location = config.source().location.value_or(tasks::location_of(config.onnx_file(version)));
  const std::shared_ptr<const Model> model(new Model(engine, config.onnx_file(version), options), destroy_and_trim);
  ModelInfo labelled = model->info();
  tasks::add_labels(tasks::labels_of(labelled, location), labelled);
  ModelSpec spec = describe_model(config, version, labelled, model->state_pairs(), defaults);
  describe_task(load_task(config, spec, location, *model, options), spec);
  ServablePtr servable;
  if (!spec.task_setup.task) {
    servable = std::make_shared<OnnxModel>(std::move(spec), statistics, model, scheduler);
  } else if (auto language = tasks::LanguageModel::load(engine, *model, *spec.task_setup.task, options)) {
    servable =
        std::make_shared<GenerativeModel>(std::move(spec), statistics, model, scheduler, convert, std::move(language));
  } else {
    servable = std::make_shared<TaskModel>(std::move(spec), statistics, model, scheduler, convert, engine.threads());
  }

  for (const WarmupSample& sample : warmup_samples(config)) {
    for (uint32_t i = 0; i < sample.count; ++i)
      naming("warm-up", sample.name, [&] { servable->warm_up(sample.inputs, stop); });
  }
  statistics->record_load(Clock::now() - start);
  return servable;
}

}  // namespace cameo::server

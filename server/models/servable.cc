#include "server/models/servable.h"

#include <future>

#include "server/core/fail.h"

namespace cameo::server {

void Servable::infer(const InferencePtr& inference, Done done) {
  inference->version = std::to_string(version());
  run(inference, [self = shared_from_this(), inference, done = std::move(done)] {
    if (!inference->error) {
      inference->error = attempt([&] {
        for (RequestedOutput& output : inference->requested) self->spec_.signature.present(output.tensor, output);
      });
    }
    if (inference->error) inference->error = inference->error->within(fmt::format("model '{}'", self->name()));
    inference->inputs.clear();
    self->statistics_->record(*inference);
    done();
  });
}

void Servable::warm_up(std::vector<NamedTensor> inputs) {
  const auto inference = std::make_shared<Inference>();
  inference->inputs = std::move(inputs);
  if (spec_.wants_sequences) inference->sequence = {uint64_t{1}, true, true};

  const auto finished = std::make_shared<std::promise<void>>();
  run(inference, [finished] { finished->set_value(); });
  finished->get_future().wait();
  if (inference->error) throw Error(*inference->error);
}

void Servable::run(const InferencePtr& inference, const Done& done) {
  auto refusal = attempt([&] {
    spec_.signature.accept(*inference);
    execute(inference, done);
  });
  if (!refusal) return;
  inference->error = std::move(refusal);
  done();
}

}  // namespace cameo::server

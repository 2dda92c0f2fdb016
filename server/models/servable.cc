#include "server/models/servable.h"

#include <algorithm>
#include <future>

#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

// A client that has given up will send its sequence step again, so a step whose reply might come too late must be
// undone. The margin covers the reply's way back, and gRPC's rounding of a timeout up to three digits.
void check_client_still_waits(const Inference& inference) {
  if (inference.cancelled) fail(ErrorCode::kCancelled, "the request was cancelled");
  if (inference.deadline == kNever) return;
  const Seconds timeout = inference.deadline - inference.received;
  const Seconds margin = std::min(timeout / 10, Seconds(100ms)) + timeout / 100;
  if (inference.deadline - Clock::now() <= margin) {
    fail(ErrorCode::kDeadlineExceeded, "the step ended too close to its deadline, so it has been undone");
  }
}

void note_task(Inference& inference, const ModelSpec& spec) {
  if (spec.task_setup.task) {
    // A graph may call its pixels "image", as the task calls its files. The type then tells them apart.
    const auto is_task_input = [&](const NamedTensor& input) {
      if (!spec.task_signature.inputs.find(input.name)) return false;
      const TensorSpec* own = spec.signature.inputs.find(input.name);
      return !own || (input.tensor.dtype() == DType::kString && own->dtype != DType::kString);
    };
    inference.is_for_task = std::ranges::any_of(inference.inputs, is_task_input);
    return;
  }
  const auto is_stray_text = [&](const NamedTensor& input) {
    return input.tensor.dtype() == DType::kString && !spec.signature.inputs.find(input.name);
  };
  if (spec.signature.inputs.find("input_ids") && spec.steps.empty() &&
      std::ranges::any_of(inference.inputs, is_stray_text)) {
    reject("it takes only tensors: {}", spec.task_setup.why_no_task);
  }
}

const ModelSignature& signature_for(const Inference& inference, const ModelSpec& spec) {
  return inference.is_for_task ? spec.task_signature : spec.signature;
}

}  // namespace

void Servable::infer(const InferencePtr& inference, Done done) {
  inference->version = std::to_string(version());
  run(inference, [self = shared_from_this(), inference, done = std::move(done)] {
    if (!inference->error) {
      inference->error = attempt([&] {
        signature_for(*inference, self->spec_).present(*inference);
        if (inference->transaction) check_client_still_waits(*inference);
      });
    }
    if (inference->error) inference->error = inference->error->within(fmt::format("model '{}'", self->name()));
    inference->inputs.clear();
    self->statistics_->record(*inference);
    done();
  });
}

void Servable::warm_up(std::vector<NamedTensor> inputs, const std::stop_token& stop) {
  const auto inference = std::make_shared<Inference>();
  inference->inputs = std::move(inputs);
  SequenceState state;
  if (spec_.wants_sequences) {
    inference->sequence = {uint64_t{1}, true, true};
    inference->state = &state;
  }

  const std::stop_callback cancel_on_stop(stop, [&] { inference->cancel(); });
  const auto finished = std::make_shared<std::promise<void>>();
  run(inference, [finished] { finished->set_value(); });
  finished->get_future().wait();
  if (inference->error) throw Error(*inference->error);
}

void Servable::run(const InferencePtr& inference, const Done& done) {
  if (inference->error) return done();
  auto refusal = attempt([&] {
    note_task(*inference, spec_);
    signature_for(*inference, spec_).accept(*inference);
    execute(inference, done);
  });
  if (!refusal) return;
  inference->error = std::move(refusal);
  done();
}

}  // namespace cameo::server

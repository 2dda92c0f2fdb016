#include "server/models/ensemble.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "server/core/fail.h"

namespace cameo::server {
namespace {

template <typename Known>
bool has_inputs(const EnsembleStep& step, const Known& known) {
  return std::ranges::all_of(step.inputs, [&](const auto& names) { return known.contains(names.second); });
}

void check_flow(const ModelSpec& spec) {
  std::set<std::string> known;
  for (const TensorSpec& input : spec.signature.inputs) known.insert(input.name);

  for (std::vector<EnsembleStep> left = spec.steps; !left.empty();) {
    const auto next = std::ranges::find_if(left, [&](const EnsembleStep& step) { return has_inputs(step, known); });
    if (next == left.end()) {
      fail(ErrorCode::kInvalidModel, "the step for '{}' reads a tensor that no input or earlier step gives",
           left.front().model);
    }
    for (const auto& [own, name] : next->outputs) {
      if (!known.insert(name).second) fail(ErrorCode::kInvalidModel, "ensemble tensor '{}' is written twice", name);
    }
    left.erase(next);
  }
  for (const TensorSpec& output : spec.signature.outputs) {
    if (!known.contains(output.name)) fail(ErrorCode::kInvalidModel, "no step gives output '{}'", output.name);
  }
}

}  // namespace

// One request on its way through the steps.
class Ensemble::Run : public std::enable_shared_from_this<Run> {
 public:
  Run(const Ensemble& ensemble, InferencePtr whole, Done done)
      : ensemble_(ensemble), whole_(std::move(whole)), done_(std::move(done)) {
    // An optional input that was left out is known, as no tensor, and its steps go without.
    for (const TensorSpec& input : ensemble.spec().signature.inputs) tensors_[input.name];
    for (const NamedTensor& input : whole_->inputs) tensors_[input.name] = input.tensor;
    for (const EnsembleStep& step : ensemble.spec().steps) waiting_.push_back(&step);
  }

  // Takes the results of `part`, if any, and starts the steps that were waiting for them.
  void advance(const EnsembleStep* step = nullptr, const Inference* part = nullptr) {
    std::vector<std::pair<const EnsembleStep*, InferencePtr>> ready;
    bool is_over = false;
    {
      const std::lock_guard lock(mutex_);
      if (part) absorb(*step, *part);
      std::erase_if(waiting_, [&](const EnsembleStep* next) {
        if (whole_->error || !has_inputs(*next, tensors_)) return false;
        ready.emplace_back(next, part_for(*next));
        return true;
      });
      running_ += ready.size();
      is_over = running_ == 0;
    }
    if (is_over) return finish();
    for (const auto& [next, inference] : ready) {
      ensemble_.dispatch_(inference, [self = shared_from_this(), next = next, inference = inference] {
        self->advance(next, inference.get());
      });
    }
  }

 private:
  InferencePtr part_for(const EnsembleStep& step) const {
    auto part = std::make_shared<Inference>();
    part->model = step.model;
    part->version = step.version;
    part->sequence = whole_->sequence;
    part->priority = whole_->priority;
    part->timeout = whole_->timeout;
    part->deadline = whole_->deadline;
    for (const auto& [own, name] : step.inputs) {
      if (const Tensor& tensor = tensors_.at(name)) part->inputs.push_back({own, tensor});
    }
    for (const auto& [own, name] : step.outputs) part->requested.push_back({own});
    whole_->add_part(part);
    return part;
  }

  void absorb(const EnsembleStep& step, const Inference& part) {
    --running_;
    if (whole_->error) return;
    if (part.error) {
      whole_->error = part.error;
      return whole_->cancel();
    }
    for (const RequestedOutput& output : part.requested) tensors_[step.outputs.at(output.name)] = output.tensor;
  }

  void finish() {
    for (RequestedOutput& output : whole_->requested) {
      output.tensor = tensors_[output.name];
      if (!output.tensor && !whole_->error) {
        whole_->error = Error(ErrorCode::kInvalidInput, fmt::format("input '{}' is missing", output.name));
      }
    }
    whole_->finished = Clock::now();
    done_();
  }

  const Ensemble& ensemble_;  // which `done_` keeps alive
  const InferencePtr whole_;
  const Done done_;

  std::mutex mutex_;
  std::map<std::string, Tensor> tensors_;
  std::vector<const EnsembleStep*> waiting_;
  size_t running_ = 0;
};

Ensemble::Ensemble(ModelSpec spec, std::shared_ptr<Statistics> statistics, Dispatch dispatch)
    : Servable(std::move(spec), std::move(statistics)), dispatch_(std::move(dispatch)) {
  check_flow(this->spec());
}

void Ensemble::check_member(const EnsembleStep& step, const Signature& member) {
  const auto check = [&](const auto& names, const std::vector<TensorSpec>& specs, std::string_view kind) {
    for (const auto& [own, name] : names) {
      if (std::ranges::count(specs, own, &TensorSpec::name) > 0) continue;
      fail(ErrorCode::kInvalidModel, "model '{}' has no {} '{}'; each key of {}_map names a tensor of the step's model",
           step.model, kind, own, kind);
    }
  };
  check(step.inputs, member.inputs, "input");
  check(step.outputs, member.outputs, "output");
  for (const TensorSpec& input : member.inputs) {
    if (input.optional || step.inputs.contains(input.name)) continue;
    fail(ErrorCode::kInvalidModel, "input '{}' of model '{}' is not in the step's input_map", input.name, step.model);
  }
}

void Ensemble::execute(const InferencePtr& inference, Done done) {
  inference->queued = inference->started = Clock::now();
  inference->batch_rows = inference->rows;
  std::make_shared<Run>(*this, inference, std::move(done))->advance();
}

}  // namespace cameo::server

#include "engine/runtime/state/first_state.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {
namespace {

using Slots = FirstState::Slots;

bool is_kv_cache(const Port& port) { return port.name.starts_with("past_key_values"); }

// Returns the size that the request gives to the axes of this name, if it has some and they agree.
std::optional<int64_t> size_named(const std::string& name, const ModelInfo& info, Slots slots) {
  std::optional<int64_t> size;
  for (size_t i = 0; i < slots.size() && !name.empty(); ++i) {
    const auto& shape = info.inputs[i].shape;
    for (size_t axis = 0; slots[i] && shape && axis < std::min<size_t>(shape->size(), slots[i]->rank()); ++axis) {
      if ((*shape)[axis].name != name) continue;
      if (size && size != slots[i]->shape()[axis]) return std::nullopt;
      size = slots[i]->shape()[axis];
    }
  }
  return size;
}

// Infers the batch size from the request's first input that is not a scalar. It is the size of that input's first axis
// or, with `may_be_anywhere`, of its smallest open axis.
int64_t batch_size(const ModelInfo& info, Slots slots, bool may_be_anywhere) {
  const auto first = std::ranges::find_if(slots, [](const Tensor* tensor) { return tensor && tensor->rank() > 0; });
  if (first == slots.end()) return 1;
  const std::vector<int64_t>& shape = (*first)->shape();
  const auto& declared = info.inputs[first - slots.begin()].shape;
  if (!may_be_anywhere || !declared || declared->size() != shape.size()) return shape[0];
  std::optional<int64_t> least;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*declared)[axis].size < 0) least = std::min(shape[axis], least.value_or(shape[axis]));
  }
  return least.value_or(1);
}

}  // namespace

FirstState::FirstState(const ModelInfo& info, int input, const StatePair& pair, const onnx::StateUse& use)
    : info_(info), port_(info.inputs[input]), use_(use), shape_(pair.shape), is_declared_(pair.shape.has_value()) {
  if (!port_.shape) return;
  if (!shape_ || shape_->size() != port_.shape->size()) shape_.emplace(port_.shape->size(), -1);
  int last_open = -1;
  for (int axis = 0; axis < std::ssize(*shape_); ++axis) {
    if ((*shape_)[axis] < 0) (*shape_)[axis] = (*port_.shape)[axis].size;
    if ((*shape_)[axis] < 0) last_open = axis;
  }
  if (use.keeps_joined) growing_axis_ = use.joined_axis;
  // A KV cache that nothing is appended to, such as that of a merged decoder's cross-attention, is known by its name.
  if (is_kv_cache(port_) && !use.is_concatenated && last_open > 0) growing_axis_ = last_open;
}

FirstState::Zeros FirstState::make(Slots slots) const {
  if (!shape_) fail(ErrorCode::kInvalidInput, "state '{}' has no declared shape. {}", port_.name, advice());
  std::vector<int64_t> shape = *shape_;
  bool awaits_check = false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<int64_t> stated = stated_size(axis, slots);
    shape[axis] = stated ? *stated : likeliest_size(axis, slots);
    awaits_check |= !stated;
  }
  return {Tensor::zeros(port_.dtype, shape), awaits_check};
}

std::optional<int64_t> FirstState::stated_size(int axis, Slots slots) const {
  if ((*shape_)[axis] >= 0) return (*shape_)[axis];
  if (axis == growing_axis_) return 0;
  return port_.shape ? size_named((*port_.shape)[axis].name, info_, slots) : std::nullopt;
}

// The graph's own shape rules and check() test these sizes, so a wrong one gives an error and not another answer.
int64_t FirstState::likeliest_size(int axis, Slots slots) const {
  // The input of a recurrent layer may have its time axis before its batch axis.
  const bool is_joined = axis == use_.joined_axis;
  if (use_.is_recurrent && !is_joined) return batch_size(info_, slots, true);
  if ((use_.is_concatenated && !is_joined) || (is_kv_cache(port_) && axis == 0 && growing_axis_ > 0)) {
    return batch_size(info_, slots, false);
  }
  if (is_declared_) return 1;  // This is Triton's rule for a config's state, which its author has chosen.
  refuse(axis);
}

void FirstState::check(const Tensor& first, const Tensor& next) const {
  if (is_declared_ || first.rank() != next.rank()) return;
  if (growing_axis_ >= 0) {
    if (!use_.keeps_joined && next.shape()[growing_axis_] == 0) refuse(growing_axis_);
    return;
  }
  for (int axis = 0; axis < first.rank(); ++axis) {
    if ((*shape_)[axis] < 0 && next.shape()[axis] != first.shape()[axis]) refuse(axis);
  }
}

std::string FirstState::advice() const {
  return fmt::format(
      "Send '{}' with the first step, or declare it in the config as a state of sequence_batching with an "
      "initial_state",
      port_.name);
}

void FirstState::refuse(int axis) const {
  fail(ErrorCode::kInvalidInput, "the model does not show how long axis {} of state '{}' is at the start. {}", axis,
       port_.name, advice());
}

}  // namespace cameo

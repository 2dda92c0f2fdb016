#include "engine/runtime/state/kv_cache.h"

#include <algorithm>

#include "engine/executors/plugins/device.h"

namespace cameo {
namespace {

// Returns the same memory with another length along one axis.
Tensor with_length(const Tensor& tensor, int axis, int64_t length) {
  std::vector<int64_t> shape = tensor.shape();
  shape[axis] = length;
  return Tensor::wrap(tensor.dtype(), std::move(shape), tensor.data(), tensor.owner());
}

// Growing by half makes the amortized cost of an entry constant, and wastes at most a third of the memory.
int64_t capacity_for(int64_t length) {
  constexpr int64_t kLeastSpare = 64;
  return length + std::max(kLeastSpare, length / 2);
}

}  // namespace

Tensor compacted(const Tensor& tensor, const Capacity& held) {
  if (held.axis < 0) return held.device ? held.device->download(tensor) : tensor;
  Tensor dense(tensor.dtype(), tensor.shape());
  PerAxis from_strides, to_strides;
  const Tensor whole = compacted(with_length(tensor, held.axis, held.length), {.device = held.device});
  View from = view_of(whole, from_strides);
  from.shape = tensor.shape();
  copy(from, view_of(dense, to_strides));
  return dense;
}

void bind_caches(const Plan& plan, Invocation& invocation, Frame& frame) {
  const std::span<int64_t> symbols = frame.symbols();
  const bool is_kept = !invocation.input_capacities.empty();
  std::vector<Capacity> unused(invocation.input_capacities.begin(), invocation.input_capacities.end());
  for (const KvCache& cache : plan.caches) {
    const Tensor& past = *invocation.inputs[cache.input];
    const Place& present = plan.outputs[cache.output];
    const int64_t length = present.shape[cache.axis].evaluate(symbols);
    const Device* device = plan.buffers[cache.input].device;
    const bool has_capacity = is_kept && unused[cache.input].axis == cache.axis && unused[cache.input].device == device;
    const int64_t capacity =
        has_capacity ? std::exchange(unused[cache.input], {.device = device}).length : past.shape()[cache.axis];
    const bool stays = has_capacity && length <= capacity;
    symbols[*cache.input_capacity.symbol_id()] = capacity;
    symbols[*cache.output_capacity.symbol_id()] = stays ? capacity : is_kept ? capacity_for(length) : length;
    if (stays) frame.adopt(present.buffer, with_length(past, cache.axis, capacity));
  }
  for (int input = 0; input < plan.inputs.size(); ++input) {
    const Capacity held = is_kept ? unused[input] : Capacity();
    const Device* device = plan.buffers[input].device;
    if (held.axis < 0 && held.device == device) continue;
    const Tensor dense = compacted(*invocation.inputs[input], held);
    frame.adopt(input, device ? device->upload(dense) : dense);
  }
}

void collect_outputs(const Plan& plan, const Frame& frame, Invocation& invocation) {
  invocation.outputs.resize(plan.outputs.size());
  for (const KvCache& cache : plan.caches) {
    const Place& present = plan.outputs[cache.output];
    const Tensor& whole = frame.tensor_of(present.buffer);
    invocation.outputs[cache.output] =
        with_length(whole, cache.axis, present.shape[cache.axis].evaluate(frame.symbols()));
    if (!invocation.output_capacities.empty())
      invocation.output_capacities[cache.output] = {cache.axis, whole.shape()[cache.axis]};
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    if (!invocation.outputs[i]) invocation.outputs[i] = frame.tensor_at(plan.outputs[i]);
    const Device* device = plan.buffers[plan.outputs[i].buffer].device;
    if (!invocation.output_capacities.empty()) {
      invocation.output_capacities[i].device = device;
    } else if (device) {
      invocation.outputs[i] = device->download(invocation.outputs[i]);
    }
  }
}

}  // namespace cameo

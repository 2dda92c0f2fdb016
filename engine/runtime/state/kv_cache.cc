#include "engine/runtime/state/kv_cache.h"

#include <algorithm>

#include "engine/executors/plugins/device.h"
#include "ops/primitives/cache.h"

namespace cameo {
namespace {

// Growing by half makes the amortized cost of an entry constant, and wastes at most a third of the memory.
int64_t capacity_for(int64_t length) {
  constexpr int64_t kLeastSpare = 64;
  return length + std::max(kLeastSpare, length / 2);
}

// Returns the capacity of the cache's past, if the plan can use the past as it lies, and otherwise null.
const Capacity* usable_capacity(const Plan& plan, const KvCache& cache, const Invocation& invocation) {
  if (invocation.input_capacities.empty()) return nullptr;
  const Capacity& held = invocation.input_capacities[cache.input];
  return held.axis == cache.axis && held.device == plan.buffers[cache.input].device ? &held : nullptr;
}

// Gives a cache that the caller keeps memory of its own. The plan's pool is for outputs that soon come back.
void move_to_new_memory(const Plan& plan, const KvCache& cache, Invocation& invocation, Frame& frame) {
  const Place& present = plan.outputs[cache.output];
  const Buffer& buffer = plan.buffers[present.buffer];
  std::vector<int64_t> shape = evaluate(buffer.shape, frame.symbols());
  frame.adopt(present.buffer, buffer.device ? buffer.device->allocate(buffer.dtype, std::move(shape))
                                            : Tensor(buffer.dtype, std::move(shape)));
  invocation.output_capacities[cache.output].claim =
      Claim::on_new_memory(present.shape[cache.axis].evaluate(frame.symbols()));
}

// Returns a copy of a padded cache, with the same capacity, in which the padding is sure to hold zeros.
Tensor with_clean_padding(const View& past, const Capacity& held) {
  const int64_t no_entries[] = {past.shape[0], past.shape[1], 0, past.shape[3]}, dense[] = {1};
  Tensor clean(past.dtype, {past.shape[0], past.shape[1], held.length, past.shape[3]});
  // This is so rare that a device's cache may go through the host for it.
  Tensor old = compacted(Tensor::wrap(past.dtype, clean.shape(), past.data, nullptr), {.device = held.device});
  const View inputs[] = {
      {past.dtype, old.data(), past.shape, past.strides},
      {past.dtype, old.data(), no_entries, past.strides},
      {DType::kInt64, reinterpret_cast<std::byte*>(held.padding->ends.data()), past.shape.first(1), dense}};
  const View outputs[] = {{past.dtype, clean.data(), past.shape, past.strides}};
  ExtendCache{past.shape[2]}.evaluate({inputs, outputs});
  return held.device ? held.device->upload(clean) : clean;
}

}  // namespace

Tensor with_length(const Tensor& tensor, int axis, int64_t length) {
  std::vector<int64_t> shape = tensor.shape();
  shape[axis] = length;
  return Tensor::wrap(tensor.dtype(), std::move(shape), tensor.data(), tensor.owner());
}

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

void bind_inputs(const Plan& plan, const Invocation& invocation, Frame& frame) {
  const bool is_kept = !invocation.input_capacities.empty();
  std::vector<bool> is_usable(is_kept ? plan.inputs.size() : 0);
  for (const KvCache& cache : plan.caches) {
    const Capacity* held = usable_capacity(plan, cache, invocation);
    if (held) is_usable[cache.input] = true;
    frame.symbols()[*cache.input_capacity.symbol_id()] =
        held ? held->length : invocation.inputs[cache.input]->shape()[cache.axis];
  }
  const Capacity none;
  for (int input = 0; input < plan.inputs.size(); ++input) {
    const Capacity& held = is_kept ? invocation.input_capacities[input] : none;
    const Device* device = plan.buffers[input].device;
    if (held.axis < 0 ? held.device == device : is_usable[input]) continue;
    const Tensor dense = compacted(*invocation.inputs[input], held);
    frame.adopt(input, device ? device->upload(dense) : dense);
  }
}

void place_caches(const Plan& plan, int segment, Invocation& invocation, Frame& frame) {
  for (const KvCache& cache : plan.caches) {
    if (cache.output_capacity.stage() != segment) continue;
    const Place& present = plan.outputs[cache.output];
    const int64_t length = present.shape[cache.axis].evaluate(frame.symbols());
    int64_t& capacity = frame.symbols()[*cache.output_capacity.symbol_id()] = length;
    if (invocation.output_capacities.empty()) continue;

    const Capacity* held = usable_capacity(plan, cache, invocation);
    const Claim::Ptr claim = held && held->claim && length <= held->length ? held->claim->resized(length) : nullptr;
    const bool is_fixed = plan.inputs[cache.input].shape[cache.axis].constant().has_value();
    capacity = claim ? held->length : is_fixed ? length : capacity_for(length);
    invocation.output_capacities[cache.output] = {.axis = cache.axis, .length = capacity, .claim = claim};
    if (claim) {
      frame.adopt(present.buffer, with_length(*invocation.inputs[cache.input], cache.axis, capacity));
    } else {
      move_to_new_memory(plan, cache, invocation, frame);
    }
  }
}

bool place_rows(const Plan& plan, const Step& step, const Call& call, Invocation& invocation, Frame& frame) {
  if (invocation.output_capacities.empty() || !step.op.as<ExtendCache>()) return false;
  const auto cache = std::ranges::find(plan.caches, step.inputs[0].buffer, &KvCache::input);
  if (cache == plan.caches.end()) return false;

  const View &past = call.in[0], &fresh = call.in[1], &present = call.out[0];
  const std::vector<int64_t> kept = ExtendCache::kept_entries(call);
  const auto all_are = [](const std::vector<int64_t>& ends, int64_t length) {
    return std::ranges::count(ends, length) == std::ssize(ends);
  };
  std::vector<int64_t> ends = kept;
  for (int64_t& end : ends) end += fresh.shape[2];
  if (!all_are(ends, present.shape[2]))
    invocation.output_capacities[cache->output].padding = std::make_shared<RowEnds>(std::move(ends));

  const Capacity& held = invocation.input_capacities[cache->input];
  RowEnds* const padding = usable_capacity(plan, *cache, invocation) ? held.padding.get() : nullptr;
  if (past.data == present.data) {
    // The cache may stay only if each row is written at its end, and no other state has written there first.
    if (padding ? kept == padding->ends && !padding->is_taken.exchange(true) : all_are(kept, past.shape[2]))
      return false;
    move_to_new_memory(plan, *cache, invocation, frame);
  }
  // A row that keeps more than it has must get zeros, and not what another state wrote into the padding.
  if (padding && !std::ranges::equal(kept, padding->ends, std::less_equal())) {
    frame.adopt(cache->input, with_clean_padding(past, held));
  }
  return true;
}

void collect_outputs(const Plan& plan, const Frame& frame, Invocation& invocation) {
  invocation.outputs.resize(plan.outputs.size());
  for (const KvCache& cache : plan.caches) {
    if (!invocation.wants(cache.output)) continue;
    const Place& present = plan.outputs[cache.output];
    const int64_t length = present.shape[cache.axis].evaluate(frame.symbols());
    invocation.outputs[cache.output] = with_length(frame.tensor_of(present.buffer), cache.axis, length);
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    if (!invocation.wants(i)) continue;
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

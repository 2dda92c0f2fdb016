#pragma once

#include "engine/runtime/execution/frame.h"
#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// A KV cache that the caller keeps is extended in place. New entries go past the length that the caller knows of, so a
// request that fails leaves the cache as it was. The cache moves only when its spare capacity runs out.

// Decides where each of the plan's KV caches lies, and copies any input that is not on the device, or in the layout,
// that the plan needs.
void bind_caches(const Plan& plan, Invocation& invocation, Frame& frame);

// Hands the plan's outputs to the invocation. KV caches keep their spare capacity, and state stays on its device if the
// caller keeps it.
void collect_outputs(const Plan& plan, const Frame& frame, Invocation& invocation);

// Returns the tensor in host memory, without its spare capacity.
Tensor compacted(const Tensor& tensor, const Capacity& held);

}  // namespace cameo

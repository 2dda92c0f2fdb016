#pragma once

#include "engine/runtime/execution/frame.h"
#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// A cache that its caller keeps is extended where it lies, past the length that the caller knows of, so a request that
// fails leaves it as it was. It moves only when its spare room runs out.

// Decides where each of the plan's caches lies, and moves any input that does not lie as the plan needs.
void bind_caches(const Plan& plan, Invocation& invocation, Frame& frame);

// Hands the plan's outputs to the invocation, caches with their spare room. State stays on its device if
// the caller keeps it.
void collect_outputs(const Plan& plan, const Frame& frame, Invocation& invocation);

// The tensor on the host, without its spare room.
Tensor compacted(const Tensor& tensor, const Capacity& held);

}  // namespace cameo

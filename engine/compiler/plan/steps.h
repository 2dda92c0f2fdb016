#pragma once

#include "engine/compiler/plan/plan.h"

namespace cameo {

// Compiles the graph's nodes into steps, and gives each value a place. Views cost no step; the parts of a Concat are
// computed in place where they can be; and a copy is added wherever a kernel cannot take a view as it is. Lifetimes and
// arenas are left to fill in.
Plan lay_out_steps(Graph& graph, const Target& target);

// Whether the place has a layout of that kind, whatever the symbols are.
bool has_strides(const Place& place, Strides strides);

// Whether the place is all of its buffer, in order.
bool is_whole(const Place& place, const Plan& plan);

}  // namespace cameo

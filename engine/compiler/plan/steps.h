#pragma once

#include "engine/compiler/plan/plan.h"

namespace cameo {

// Compiles the graph's nodes into steps, and gives each value a place. Views cost no step; the parts of a Concat are
// computed in place where they can be; and a copy is added wherever a kernel cannot take a view as it is. The caller
// fills in the lifetimes and the arenas.
Plan lay_out_steps(Graph& graph, const Target& target);

// Returns whether the place has a layout of that kind, whatever the symbols are.
bool has_strides(const Place& place, Strides strides);

// Returns whether the place covers its whole buffer, densely and in order.
bool is_whole(const Place& place, const Plan& plan);

}  // namespace cameo

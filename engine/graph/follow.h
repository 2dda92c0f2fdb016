#pragma once

#include "engine/graph/graph.h"

namespace cameo {

// To follow a small tensor of integers or bools is to compute its entries symbolically, as Dims, at compile time. This
// returns a value's entries if it is a constant or is computed from sizes alone.
std::optional<Shape> followed_entries(const Value& value);

// Returns the entries of an op's result, if they can be computed symbolically from those of its inputs.
std::optional<Shape> follow(const Op& op, const Values& inputs, const Type& result, Symbols& symbols);

}  // namespace cameo

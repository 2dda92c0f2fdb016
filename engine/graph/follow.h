#pragma once

#include "engine/graph/graph.h"

namespace cameo {

// The entries of a small tensor of integers or bools, if they are constants or follow from sizes.
std::optional<Shape> followed_entries(const Value& value);

// The entries of an op's result, if they follow from those of its inputs.
std::optional<Shape> follow(const Op& op, const Values& inputs, const Type& result, Symbols& symbols);

}  // namespace cameo

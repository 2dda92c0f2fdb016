#pragma once

#include "engine/graph/graph.h"

namespace cameo {

// Returns whether the last bits of a value may decide something: in a comparison, a truncation or a root, or outside
// the graph. They cannot do so beyond a step that rounds anyway, such as a norm, an exponential or the next layer.
bool may_be_tested(const Value* value);

// Returns whether the lowest mantissa bits of all these float32 weights are zero, as they must be for sums of the
// weights to be exact.
bool has_few_bits(Constant& weights);

}  // namespace cameo

#pragma once

#include "engine/graph/graph.h"

namespace cameo {

// Whether the last bits of a value may decide something: in a comparison, a truncation or a root, or outside the graph.
// They decide nothing beyond a step that rounds anyway, such as a norm, an exponential or the next layer.
bool may_be_tested(const Value* value);

// Whether these float32 weights all leave their last bits unused, as they must for their sums to be exact.
bool has_few_bits(Constant& weights);

}  // namespace cameo

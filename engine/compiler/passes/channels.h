#pragma once

#include "engine/graph/builder.h"

namespace cameo {

// Returns whether `value` is a finite constant that broadcasts along the last axis of `type` and no other.
bool is_per_channel(const Value& value, const Type& type);

// Returns such a constant as a vector with an entry for each channel.
Expr per_channel(Expr value, const Dim& channels);

}  // namespace cameo

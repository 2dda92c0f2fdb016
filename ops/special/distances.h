#pragma once

#include "ops/op.h"

namespace cameo {

// From each row of x, [N, features], to each column of the points, [features, M]. The result is [N, M].
//
// Differences are taken first. A matrix product would be quicker, but its squared lengths cancel unless all the points
// lie near the origin, beside the distances that matter.
struct SquaredDistances {
  static constexpr OpInfo kInfo{"SquaredDistances", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

#pragma once

#include "ops/op.h"

namespace cameo {

// Computes the squared distance from each row of x, [N, features], to each column of the points, [features, M]. The
// result is [N, M].
//
// Differences are taken first. A matrix product would be quicker, but it subtracts large squared lengths, and so loses
// precision when the points are far from the origin compared with their distances from each other.
struct SquaredDistances {
  static constexpr OpInfo kInfo{"SquaredDistances", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

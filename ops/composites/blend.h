#pragma once

#include "ops/expr.h"

namespace cameo {

// Computes `count` weighted sums of entries along one axis of x, which is what all interpolation comes down to. The
// inputs are x, the int64 positions [taps, count] and the weights [taps, count]. An entry whose weight is zero adds
// nothing, even if it is NaN.
struct Blend {
  static constexpr OpInfo kInfo{"Blend", OpClass::kOpaque};
  int axis;

  auto attributes() const { return std::tie(axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

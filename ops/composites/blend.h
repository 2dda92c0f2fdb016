#pragma once

#include "ops/expr.h"

namespace cameo {

// (x, int64 places [taps, count], weights [taps, count]): `count` weighted sums of entries along one axis of x, which
// is what all interpolation comes down to. An entry whose weight is zero adds nothing, even if it is NaN.
struct Blend {
  static constexpr OpInfo kInfo{"Blend", OpClass::kOpaque};
  int axis;

  auto attributes() const { return std::tie(axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

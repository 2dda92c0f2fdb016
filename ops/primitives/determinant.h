#pragma once

#include "ops/op.h"

namespace cameo {

// Computes the determinant of each square matrix in the last two axes, in float64.
struct Determinant {
  static constexpr OpInfo kInfo{"Determinant", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

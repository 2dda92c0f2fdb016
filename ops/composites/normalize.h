#pragma once

#include "ops/expr.h"

namespace cameo {

struct Softmax {
  static constexpr OpInfo kInfo{"Softmax", OpClass::kReduce, kInPlace};
  int axis;

  auto attributes() const { return std::tie(axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// (x, scale, bias) over the last axis, with a scale and a bias of shape [C]. Layer norm if centered, else RMS norm.
struct Norm {
  static constexpr OpInfo kInfo{"Norm", OpClass::kReduce, kInPlace};
  bool centered;
  double epsilon;

  auto attributes() const { return std::tie(centered, epsilon); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

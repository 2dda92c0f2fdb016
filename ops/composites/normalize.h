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

// Normalizes x over its last axis. The inputs are x, and a scale and a bias of shape [C]. This is layer norm if
// `centered` is set, and RMS norm otherwise.
struct Norm {
  static constexpr OpInfo kInfo{"Norm", OpClass::kReduce, kInPlace};
  bool centered;
  double epsilon;

  auto attributes() const { return std::tie(centered, epsilon); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

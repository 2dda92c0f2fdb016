#pragma once

#include "ops/op.h"

namespace cameo {

// Reinterprets the bits of each element as another type. Both types are `bits` wide.
struct BitCast {
  static constexpr OpInfo kInfo{"BitCast", OpClass::kOpaque};
  DType to;
  int bits;

  auto attributes() const { return std::tie(to, bits); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

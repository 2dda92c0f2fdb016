#pragma once

#include "ops/op.h"

namespace cameo {

// Passes int64 numbers on, and refuses the request unless they all lie in [lowest, highest].
struct CheckBounds {
  static constexpr OpInfo kInfo{"CheckBounds", OpClass::kOpaque};
  Dim lowest;
  Dim highest;
  std::string name;  // The error message calls the numbers by this name.

  auto attributes() const { return std::tie(lowest, highest, name); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

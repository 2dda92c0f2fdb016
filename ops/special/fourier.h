#pragma once

#include "ops/op.h"

namespace cameo {

// The discrete Fourier transform of float64 [..., N, 2], where the last axis holds the real and the imaginary part.
// It takes N log N steps for any N.
struct Fourier {
  static constexpr OpInfo kInfo{"Fourier", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

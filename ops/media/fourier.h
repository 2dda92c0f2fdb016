#pragma once

#include "ops/op.h"

namespace cameo {

// Computes the discrete Fourier transform of float64 [..., N, 2], where the last axis holds the real and the imaginary
// part. It takes N log N steps for any N.
struct Fourier {
  static constexpr OpInfo kInfo{"Fourier", OpClass::kOpaque};
  bool is_real = false;  // If the signal is real, the imaginary parts of bins 0 and N / 2 are exactly zero.

  auto attributes() const { return std::tie(is_real); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

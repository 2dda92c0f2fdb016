#pragma once

#include <limits>
#include <optional>

#include "ops/composites/activation_fn.h"

namespace cameo::cpu {

// The widest vector of any instruction set has this many floats.
inline constexpr int kMaxLanes = 16;

// Holds a layer's epilogue in the form that the vector kernels take.
struct EpilogueArgs {
  // These have an entry for each output channel, and must be readable for kMaxLanes past the last.
  const float* scale = nullptr;
  const float* bias = nullptr;

  bool adds_first = false;  // The residual is added before the clamp.
  bool clamps = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<ActivationFn> activation;
  bool adds_last = false;

  bool has_second_part() const { return activation || adds_last; }
};

}  // namespace cameo::cpu

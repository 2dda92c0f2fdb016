#pragma once

#include <limits>
#include <optional>

#include "ops/composites/activation_fn.h"

namespace cameo::cpu {

// The widest vector of any target, in floats.
inline constexpr int kMaxLanes = 16;

// A layer's epilogue, as the vector kernels take it.
struct EpilogueArgs {
  // By output channel, and readable for kMaxLanes past the last.
  const float* scale = nullptr;
  const float* bias = nullptr;

  bool adds_first = false;  // the residual
  bool clamps = false;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<ActivationFn> activation;
  bool adds_last = false;

  bool has_second_part() const { return activation || adds_last; }
};

}  // namespace cameo::cpu

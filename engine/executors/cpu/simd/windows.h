#pragma once

#include "engine/executors/cpu/convolution/geometry.h"
#include "engine/executors/cpu/simd/epilogue.h"

namespace cameo::cpu {

// One row of results of a window that keeps the channels apart. Pitches are between pixels.
struct WindowRow {
  const Images& images;
  int64_t row;
  int64_t channels;
  const float* image;
  int64_t image_pitch;
  float* out;
  int64_t out_pitch;
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
};

struct WindowKernels {
  // The weights are [taps][channels], and readable for kMaxLanes past the last. `zeros` has a pixel of them.
  void (*depthwise)(const WindowRow& row, const float* weights, const float* zeros, const EpilogueArgs& epilogue);
  void (*pool)(const WindowRow& row, PoolFn fn);
};

const WindowKernels& window_kernels();

}  // namespace cameo::cpu

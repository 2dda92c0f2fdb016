#pragma once

#include "engine/executors/cpu/convolution/geometry.h"
#include "engine/executors/cpu/simd/epilogue.h"

namespace cameo::cpu {

// Describes one row of results of a depthwise convolution or a pooling. The pitches are the strides between pixels.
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
  // The weights are [taps][channels], and must be readable for kMaxLanes past the last. `zeros` is one pixel of zeros.
  void (*depthwise)(const WindowRow& row, const float* weights, const float* zeros, const EpilogueArgs& epilogue);
  void (*pool)(const WindowRow& row, PoolFn fn);
};

const WindowKernels& window_kernels();

}  // namespace cameo::cpu

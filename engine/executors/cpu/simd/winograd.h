#pragma once

#include <cstdint>

#include "engine/executors/cpu/simd/epilogue.h"

namespace cameo::cpu {

// In Winograd's F(4x4, 3x3), a patch of 6 x 6 pixels gives 4 x 4 results for 36 multiplications instead of 144.
inline constexpr int kPatchSide = 6;
inline constexpr int kPatchPoints = kPatchSide * kPatchSide;
inline constexpr int kPatchStep = 4;

// Says where the results of one patch go. The pointers are null for those past the edge of the image.
struct PatchResults {
  float* out[kPatchStep * kPatchStep];
  const float* residual[kPatchStep * kPatchStep];
};

// Says where a patch's pixels lie. Those outside the image point at zeros.
struct PatchPixels {
  const float* all[kPatchPoints];
  const float* middle[4];  // Every window that gives a result holds one of these.
};

struct WinogradKernels {
  // Returns whether the filters of one panel, [9][channels][pitch], look trained: each has both signs, few zeros, and
  // weights that are not round numbers, or else is all zeros. Adds the squares of each channel's weights to its gain.
  bool (*survey_weights)(const float* taps, int64_t channels, int64_t pitch, float* gains);

  // Returns whether each of the middle pixels has a fair share of the patch's energy, in which each channel counts by
  // its gain, and has values that use all their bits. That is never so if a value is not finite, or a sum could
  // overflow.
  bool (*is_uniform)(const PatchPixels& pixels, int64_t channels, const float* gains);

  // Transforms the taps, [9][count], into the six points of one row of the patch, which lie `pitch` apart.
  void (*transform_weights)(const float* taps, int64_t count, int row, float* points, int64_t pitch);

  // Transforms the patch's pixels into its points, which lie `pitch` apart and are written up to a whole vector.
  void (*transform_patch)(const float* const* pixels, int64_t channels, float* points, int64_t pitch);

  // Transforms the products at each point back, applies the epilogue, and stores the results' channels [column, column
  // + columns).
  void (*store_patch)(const float* points, int64_t pitch, const PatchResults& results, const EpilogueArgs& epilogue,
                      int64_t column, int64_t columns);
};

const WinogradKernels& winograd_kernels();

}  // namespace cameo::cpu

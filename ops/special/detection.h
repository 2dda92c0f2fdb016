#pragma once

#include "ops/op.h"

namespace cameo {

// (float32 boxes [B, N, 4], float32 scores [B, C, N], int64 limit, float32 overlap, optional float32 least score) to
// the int64 [count, 3] batch, class and box of those that are kept. A box is any two opposite corners. For each class
// they are taken best first, up to the limit, unless their intersection over union with a kept one exceeds `overlap`.
struct SuppressOverlaps {
  static constexpr OpInfo kInfo{"SuppressOverlaps", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

enum class RegionFn {
  kAlignedMean,  // of bilinear samples
  kAlignedMax,   // of the four weighted pixels of each sample, as ONNX's RoiAlign has it
  kMax,          // of whole pixels; the corners are whole too, and lie inside the region
};

struct PixelShare {
  int64_t pixel;
  double weight;
};

// One axis of a bin of a region.
struct RegionBin {
  std::vector<PixelShare> taps;
  bool overhangs = false;  // some sample lies beyond the image, and counts as 0
};

// (image [N, H, W, C], regions [R, 4] as x1 y1 x2 y2, int64 image numbers [R]) to [R, rows, columns, C]: each region is
// divided into bins, and each bin pooled.
struct PoolRegions {
  static constexpr OpInfo kInfo{"PoolRegions", OpClass::kOpaque};
  RegionFn fn;
  int64_t rows;
  int64_t columns;
  int64_t samples = 0;  // along each side of a bin; 0: about one for each pixel
  double least_side = 0;

  auto attributes() const { return std::tie(fn, rows, columns, samples, least_side); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;

  // Bins are separable, so they are worked out along each axis of a region alone.
  std::vector<RegionBin> bins_along(double from, double to, int64_t count, int64_t pixels) const;
};

}  // namespace cameo

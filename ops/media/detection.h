#pragma once

#include "ops/op.h"

namespace cameo {

// This is non-maximum suppression. The inputs are float32 boxes [B, N, 4], float32 scores [B, C, N], an int64 limit, a
// float32 overlap and an optional float32 least score. The result is int64 [count, 3], with the batch, class and index
// of each box that is kept. A box is given by any two opposite corners. For each class, boxes are taken best first, up
// to the limit, unless their intersection over union with a kept one exceeds the overlap.
struct NonMaxSuppression {
  static constexpr OpInfo kInfo{"NonMaxSuppression", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

enum class RegionFn {
  kAlignedMean,  // This takes the mean of bilinear samples.
  kAlignedMax,   // This takes the maximum of the four weighted pixels of each sample, as ONNX's RoiAlign does.
  kMax,          // This takes the maximum of whole pixels. The corners are whole numbers, and belong to the region.
};

struct PixelShare {
  int64_t pixel;
  double weight;
};

// Describes one bin of a region along one axis.
struct RegionBin {
  std::vector<PixelShare> taps;
  bool overhangs = false;  // Some sample lies beyond the image, and counts as 0.
};

// Divides each region into bins, and pools each bin. The inputs are images [N, H, W, C], regions [R, 4] as x1 y1 x2 y2,
// and the int64 image number [R] of each region. The result is [R, rows, columns, C].
struct PoolRegions {
  static constexpr OpInfo kInfo{"PoolRegions", OpClass::kOpaque};
  RegionFn fn;
  int64_t rows;
  int64_t columns;
  int64_t samples = 0;  // A bin has this many samples along each side. With 0, it has about one for each pixel.
  double least_side = 0;

  auto attributes() const { return std::tie(fn, rows, columns, samples, least_side); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;

  // Bins are separable, so they are worked out along each axis of a region alone.
  std::vector<RegionBin> bins_along(double from, double to, int64_t count, int64_t pixels) const;
};

}  // namespace cameo

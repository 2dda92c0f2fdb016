#pragma once

#include "engine/executors/cpu/products/layer.h"

// The left side of a product is never packed. Its rows are windows of an image, and are found through pointers.
namespace cameo::cpu {

// Where a run of a row's terms lies, counted in pixels from the corner of its window.
struct Tap {
  int64_t y;
  int64_t x;
};

// One request's windows, and where their results go. A plain matrix is an image of one row, with windows of one pixel.
struct Windows {
  const float* image;
  int64_t pitch;  // between pixels
  Sweep down;
  Sweep across;
  LayerResults results;
};

// Some rows of a product, from any number of requests.
class RowBlock {
 public:
  static constexpr int64_t kMaxRows = 240;

  void add(const Windows& windows, int64_t first, int64_t count);

  int64_t size() const { return size_; }
  float* const* out() const { return out_; }
  const float* const* residual() const { return residual_; }

  // In floats, from the first row to its neighbour.
  int64_t input_pitch() const { return lines_[0].stride * lines_[0].pitch; }
  const LayerResults& first_results() const { return first_results_; }

  // Gives each row's pointer to the term `offset` of a tap, which outside the image lies in `zeros`.
  void point_at(Tap tap, int64_t offset, const float* zeros, const float** terms) const;

 private:
  // Neighbouring windows along one row of an image.
  struct Line {
    const float* corner;  // of the first, and perhaps outside the image
    int64_t count;
    int64_t y, x;
    int64_t height, width;
    int64_t stride, pitch;
  };

  int64_t size_ = 0;
  int64_t line_count_ = 0;
  LayerResults first_results_;
  float* out_[kMaxRows];
  const float* residual_[kMaxRows];
  Line lines_[kMaxRows];
};

}  // namespace cameo::cpu

#pragma once

#include "engine/executors/cpu/layer.h"
#include "engine/executors/cpu/panels.h"

namespace cameo::cpu {

// Multiplies rows by packed weights. The rows of all requests count as one tall matrix, so the weights are read once.
class GemmKernel : public LayerKernel {
 public:
  void run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const override;

 protected:
  // Where a run of a row's terms lies, counted in pixels from the corner of its window.
  struct Tap {
    int64_t y;
    int64_t x;
  };

  // A window of an image. The row of a plain matrix is an image of one pixel.
  struct Row {
    const float* corner;  // perhaps outside the image
    float* out;
    const float* residual;
    int64_t y;
    int64_t x;
    int64_t height;
    int64_t width;
    int64_t pixel_pitch;
  };

  // The taps divide the weights' depth evenly among them.
  GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, WeightStore& store);

  // Describes a call's rows from `first` on.
  virtual void locate_rows(const Call& call, int64_t first, std::span<Row> rows) const = 0;

  void run_one(const Call& call, Team& team) const override { run({&call, 1}, {}, team); }
  const char* weights_name() const { return weights_->is_bfloat16 ? " (16-bit weights)" : ""; }

 private:
  // Some taps, or a part of one, whose weights fit the cache together.
  struct Slab {
    int first_tap;
    int taps;
    int64_t first_term;
    int64_t terms;
  };

  const float* terms_at(const Row& row, const Tap& tap) const {
    const bool inside =
        static_cast<uint64_t>(row.y + tap.y) < row.height && static_cast<uint64_t>(row.x + tap.x) < row.width;
    return inside ? row.corner + (tap.y * row.width + tap.x) * row.pixel_pitch : zeros_.data();
  }

  void multiply_block(std::span<const Row> rows, std::span<const PackedWeights::Panel> panels) const;

  const TileKernels& simd_ = tile_kernels();
  std::shared_ptr<const PackedWeights> weights_;
  std::vector<Tap> taps_;
  int64_t terms_per_tap_;
  std::vector<Slab> slabs_;
  std::vector<float> zeros_;  // what a tap outside the image reads
};

}  // namespace cameo::cpu

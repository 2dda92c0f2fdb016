#pragma once

#include <mutex>

#include "engine/executors/cpu/layer.h"
#include "engine/executors/cpu/simd/sparse.h"

namespace cameo::cpu {

// Multiplies rows by packed weights. The rows of all requests count as one tall matrix, so the weights are read once.
class GemmKernel : public LayerKernel {
 public:
  void run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const override;

  // Judging by a sample, the time of a run as a share of that for a dense product of floats.
  double relative_cost(std::span<const Call> calls) const;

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
  GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, Halving halving, WeightStore& store);

  // Describes a call's rows from `first` on.
  virtual void locate_rows(const Call& call, int64_t first, std::span<Row> rows) const = 0;

  void run_one(const Call& call, Team& team) const override { run({&call, 1}, {}, team); }
  const char* weights_name() const {
    return operands_ == Operands::kPairs ? " (bf16)" : weights_->in_pairs ? " (16-bit weights)" : "";
  }

 private:
  static constexpr int64_t kMaxBlockRows = 240;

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

  static int64_t count_rows(std::span<const Call> calls);
  void locate_in_list(std::span<const Call> calls, int64_t first, std::span<Row> rows) const;

  void run_dense(std::span<const Call> calls, Team& team) const;
  void multiply_block(std::span<const Row> rows, std::span<const PackedWeights::Panel> panels) const;

  void run_sparse(std::span<const Call> calls, Team& team) const;
  void multiply_strips(std::span<const Row> rows, int64_t first_strip, int64_t last_strip) const;
  int64_t marks_per_row() const { return std::ssize(taps_) * ceil_div(terms_per_tap_, sparse_.depth); }

  const TileKernels& simd_ = tile_kernels();
  const SparseKernels& sparse_ = sparse_kernels();
  std::shared_ptr<const PackedWeights> weights_;
  Operands operands_;
  std::vector<Tap> taps_;
  int64_t terms_per_tap_;
  std::vector<Slab> slabs_;
  std::vector<float> zeros_;  // what a tap outside the image reads
  mutable std::once_flag weights_checked_;
  mutable bool weights_are_finite_ = false;
};

// For any node that is_convolution().
std::unique_ptr<GemmKernel> direct_convolution(const Node& node, WeightStore& store);

}  // namespace cameo::cpu

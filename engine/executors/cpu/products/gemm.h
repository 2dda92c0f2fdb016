#pragma once

#include <mutex>

#include "engine/executors/cpu/products/gemm_rows.h"
#include "engine/executors/cpu/simd/sparse.h"

namespace cameo::cpu {

// Multiplies rows by packed weights. The rows of all requests count as one tall matrix, so the weights are read once.
class GemmKernel : public LayerKernel {
 public:
  void run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const override;
  Dim scratch_bytes(int threads) const override;

  // Estimates, from a sample of the input, the time of a run as a share of that of a dense float32 product.
  double relative_cost(std::span<const Call> calls) const;

 protected:
  // The taps divide the weights' depth evenly among them.
  GemmKernel(const Node& node, const WeightLayout& layout, std::vector<Tap> taps, Halving halving, WeightStore& store);

  virtual Windows windows_of(const Call& call) const = 0;

  void run_one(const Call& call, Team& team) const override { run({&call, 1}, {}, team); }
  const char* weights_name() const {
    return operands_ == Operands::kBf16x2 ? " (bf16)" : weights_->is_halved() ? " (16-bit weights)" : "";
  }

 private:
  // A slab is a few taps, or a part of one, whose weights fit the cache together.
  struct Slab {
    int first_tap;
    int taps;
    int64_t first_term;
    int64_t terms;
  };

  // Says how the pieces of one run use the cache. What it has already is not prefetched.
  struct Blocking {
    bool has_weights = false;
    bool has_rows = false;
    bool streams = false;      // There are so few rows that the run is nearly bound by reading the weights.
    float* widened = nullptr;  // If this is set, 16-bit weights are widened into it once for a whole block of rows.
  };

  std::vector<Slab> slabs_of(int64_t depth) const;
  static int64_t count_rows(std::span<const Call> calls);
  void locate_rows(std::span<const Call> calls, int64_t first, int64_t last, RowBlock& block) const;

  void run_dense(std::span<const Call> calls, Team& team) const;
  void multiply_block(const RowBlock& block, std::span<const PackedWeights::Panel> panels,
                      const Blocking& blocking) const;

  void run_sparse(std::span<const Call> calls, Team& team) const;
  void multiply_strips(const RowBlock& block, int64_t first_strip, int64_t last_strip) const;
  int64_t marks_per_row() const { return std::ssize(taps_) * ceil_div(terms_per_tap_, sparse_.depth); }

  const TileKernels& simd_ = tile_kernels();
  const SparseKernels& sparse_ = sparse_kernels();
  std::shared_ptr<const PackedWeights> weights_;
  Operands operands_;
  std::vector<Tap> taps_;
  int64_t terms_per_tap_;
  std::vector<Slab> slabs_;
  std::vector<Slab> thin_slabs_;
  std::vector<float> zeros_;  // A tap outside the image reads these.
  mutable std::once_flag weights_checked_;
  mutable bool weights_are_finite_ = false;
};

// Compiles the kernel without Winograd's transform, for any node that is_convolution() accepts. It shares its
// panels with Winograd's kernel, and so pairs none.
std::unique_ptr<GemmKernel> direct_convolution(const Node& node, WeightStore& store);

}  // namespace cameo::cpu

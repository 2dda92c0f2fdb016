#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/executors/cpu/simd/epilogue.h"

namespace cameo::cpu {

// A strip is this many vectors of neighbouring panels. That is the fewest sums that keep two multipliers busy for one
// row.
inline constexpr int kStripVectors = 8;

// Describes the product of rows of A and a few rows of a strip of B, which stay in L1. Only the terms that are marked
// as nonzero are added, in their order, so with finite weights the sums are exactly those of a Tile.
struct SparseTile {
  const float* const* a = nullptr;  // [rows]
  int64_t a_offset = 0;
  const uint64_t* marks = nullptr;  // [rows]
  int64_t rows = 0;

  const float* b = nullptr;
  int64_t panel_stride = 0;

  float* sums = nullptr;  // [rows][strip]
  bool resumes = false;

  // These weights are needed next, and are prefetched. They are laid out as `b` is.
  const float* ahead = nullptr;
};

struct SparseKernels {
  int strip_width;
  int depth;  // One tile has at most this many terms.

  // This is what a marked term costs, if each term of a dense tile costs 1.
  double cost;

  // Sets a bit for each of the `count` terms of each row that is not zero.
  void (*mark)(const float* const* a, int64_t a_offset, int64_t rows, int64_t count, uint64_t* marks);
  void (*multiply)(const SparseTile& tile);

  // Applies the whole epilogue to a row's sums, and stores the results from `column` on.
  void (*store_strip)(const float* sums, const EpilogueArgs& epilogue, float* out, const float* residual,
                      int64_t column);
};

const SparseKernels& sparse_kernels();

}  // namespace cameo::cpu

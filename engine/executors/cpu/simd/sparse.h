#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/executors/cpu/simd/epilogue.h"

namespace cameo::cpu {

// A strip is this many vectors of neighbouring panels: the fewest sums that keep two multipliers busy for one row.
inline constexpr int kStripVectors = 8;

// Rows of A times a few rows of a strip of B, which stay in L1. Only the terms that are marked are added, in their
// order, so with finite weights the sums are exactly those of a Tile.
struct SparseTile {
  const float* const* a = nullptr;  // [rows]
  int64_t a_offset = 0;
  const uint64_t* marks = nullptr;  // [rows]
  int64_t rows = 0;

  const float* b = nullptr;
  int64_t panel_stride = 0;

  float* sums = nullptr;  // [rows][strip]
  bool resumes = false;

  // The weights that are wanted next, laid out as `b`.
  const float* ahead = nullptr;
};

struct SparseKernels {
  int strip_width;
  int depth;  // the most terms of one tile

  // What a marked term costs, where each term of a dense tile costs 1.
  double cost;

  // Sets a bit for each of the `count` terms of each row that is not zero.
  void (*mark)(const float* const* a, int64_t a_offset, int64_t rows, int64_t count, uint64_t* marks);
  void (*multiply)(const SparseTile& tile);

  // The whole epilogue, from a row's sums to its results at `column`.
  void (*store_strip)(const float* sums, const EpilogueArgs& epilogue, float* out, const float* residual,
                      int64_t column);
};

const SparseKernels& sparse_kernels();

}  // namespace cameo::cpu

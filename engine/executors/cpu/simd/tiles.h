#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "engine/executors/cpu/simd/epilogue.h"
#include "engine/executors/cpu/sizes.h"

namespace cameo::cpu {

// A tile of this height keeps 24 sums in the 32 registers of AVX-512 (4 vectors wide), or 12 in the 16 of AVX2 (2
// vectors wide).
inline constexpr int kTileRows = 6;

// Returns the height of the next of `tiles` tiles that cover `rows` rows. The heights are nearly equal, since a very
// short tile would wait for its weights.
inline int tile_height(int64_t rows, int64_t tiles) {
  return rows > tiles * (kTileRows - 1) ? kTileRows : static_cast<int>((rows + tiles - 1) / tiles);
}

// Says what A and B hold. A bf16x2 is two neighbouring terms as bfloat16 in one 32-bit word, the first in its low half.
enum class Operands { kFloats, kFloatsByBf16x2, kBf16x2 };

// A stream is memory that will be needed soon. A tile prefetches one line of it into L2 at each turn of its loop,
// because a burst of prefetches would stall.
struct Stream {
  const std::byte* at = nullptr;
  int64_t step = 0;
};

// Returns how many rows of B one turn of the loop takes.
constexpr int rows_per_turn(Operands operands) { return operands == Operands::kFloatsByBf16x2 ? 1 : 2; }

// A Tile describes the product of a few rows of A and one panel of B. This is the inner kernel of every float32 matrix
// product and convolution.
//
// A is never packed. Each of its rows is a few runs of terms, one for each tap of a convolution. Every sum is
// taken in the order of its terms, so a result does not depend on the tile that it falls in.
struct Tile {
  const float* const* a = nullptr;  // [runs][a_pitch]
  int64_t a_pitch = 0;
  int64_t a_offset = 0;
  int runs = 1;
  int64_t depth = 0;  // This is the length of a run, in rows of B.

  const void* b = nullptr;  // It has runs * depth rows, each readable up to a whole vector.
  int64_t b_pitch = 0;
  Operands operands = Operands::kFloats;

  float* const* c = nullptr;  // There is a pointer for each row, which is written from `column` on.
  int rows = 0;
  int64_t column = 0;
  int columns = 0;

  bool resumes = false;                    // C holds the sums so far.
  const EpilogueArgs* epilogue = nullptr;  // Only its first part is applied.
  const float* const* residual = nullptr;

  std::array<Stream, 2> ahead;

  // Prefetches these weights through the first stream, and through the second too if one is not enough.
  void fetch(const std::byte* weights, int64_t bytes_per_row) {
    const int64_t step = std::min(bytes_per_row * rows_per_turn(operands), 2 * kCacheLine);
    ahead[0] = {weights, step};
    if (step > kCacheLine) ahead[1] = {weights + step / 2, step};
  }
};

struct TileKernels {
  int64_t target;  // This is Highway's bit for the instruction set.
  int lanes;
  int panel_width;
  bool multiplies_bf16x2;  // Operands::kBf16x2 may be used only if this is true.
  void (*multiply)(const Tile& tile);

  // Rounds `length` floats of each row to bf16x2. Each row of `to` is written up to a whole vector, and may overwrite
  // its source.
  void (*round_to_bf16x2)(const float* const* rows, int count, int64_t length, float* to, int64_t to_pitch);

  // Makes a row of bf16x2 from two rows of floats. `count` must be a whole number of vectors.
  void (*interleave)(const float* first, const float* second, int64_t count, float* to);

  // Applies the second part of an epilogue.
  void (*epilogue_of_rows)(float* const* rows, const float* const* residuals, int count, const EpilogueArgs& epilogue,
                           int64_t column, int64_t columns);

  // to[i * to_pitch + j] = from[j * from_pitch + i]
  void (*transpose)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows, int64_t columns);

  // Does nothing but multiply and add, and returns how many flops that was.
  double (*spin)(int64_t rounds);
};

const TileKernels& tile_kernels();

}  // namespace cameo::cpu

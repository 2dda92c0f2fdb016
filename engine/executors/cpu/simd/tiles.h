#pragma once

#include <cstdint>

#include "engine/executors/cpu/simd/epilogue.h"
#include "engine/executors/cpu/simd/prefetch.h"

namespace cameo::cpu {

// No instruction set has a taller tile. Arrays on the stack are sized by this.
inline constexpr int kMaxTileRows = 6;

// A microkernel describes the tile that suits its instruction set. The loops around it pack the weights and cut up the
// work to match.
struct TileShape {
  int rows;
  int lanes;        // The rows of a panel are padded to a multiple of this.
  int panel_width;  // A tile has at most this many columns.

  int64_t tiles_for(int64_t count) const { return ceil_div(count, rows); }

  // Returns the height of the next of `tiles` tiles that cover `count` rows. The heights are nearly equal, since a very
  // short tile would wait for its weights.
  int next_height(int64_t count, int64_t tiles) const {
    return count > tiles * (rows - 1) ? rows : static_cast<int>(ceil_div(count, tiles));
  }
};

// Says what A and B hold. A bf16x2 is two neighbouring terms as bfloat16 in one 32-bit word, the first in its low half.
//
// With kFloatPairs, B holds floats, but each column's terms lie side by side in twos. A narrow panel then fills twice
// as many lanes for each load from A. Its even and odd terms are summed apart, and added at the end of the tile.
//
// With kFloatsByFloat16, B is a plain panel of float16, of which each two rows count as one row of words.
enum class Operands { kFloats, kFloatPairs, kFloatsByBf16x2, kBf16x2, kFloatsByFloat16 };

// Returns whether B has 16-bit weights that are made floats before they are multiplied.
constexpr bool widens_weights(Operands operands) {
  return operands == Operands::kFloatsByBf16x2 || operands == Operands::kFloatsByFloat16;
}

// A Tile describes the product of a few rows of A and one panel of B. This is the inner kernel of every float32 matrix
// product and convolution.
//
// A is never packed. Each of its rows is a few runs of terms, one for each tap of a convolution. Every sum is
// taken in the order of its terms, so a result does not depend on the tile that it falls in.
struct Tile {
  const float* const* a = nullptr;  // [runs][a_pitch]
  int64_t a_pitch = 0;
  int64_t a_offset = 0;
  int runs = 1;       // Only floats may have more than one.
  int64_t depth = 0;  // This is the length of a run, in words of a column of B.

  const void* b = nullptr;  // Its rows are padded to whole vectors.
  Operands operands = Operands::kFloats;

  float* const* c = nullptr;  // There is a pointer for each row, which is written from `column` on.
  int rows = 0;
  int64_t column = 0;
  int columns = 0;

  bool resumes = false;                    // C holds the sums so far.
  const EpilogueArgs* epilogue = nullptr;  // Only its first part is applied.
  const float* const* residual = nullptr;

  Ahead ahead;
};

struct TileKernels : TileShape {
  int64_t target;          // This is Highway's bit for the instruction set.
  int paired_width;        // A panel with at most this many columns is quicker with Operands::kFloatPairs.
  bool multiplies_bf16x2;  // Operands::kBf16x2 may be used only if this is true.
  void (*multiply)(const Tile& tile);

  // Rounds `length` floats of each row to bf16x2. Each row of `to` is written up to a whole vector, and may overwrite
  // its source.
  void (*round_to_bf16x2)(const float* const* rows, int count, int64_t length, float* to, int64_t to_pitch);

  // Makes a row of bf16x2 from two rows of floats. `count` must be a whole number of vectors.
  void (*interleave)(const float* first, const float* second, int64_t count, float* to);

  // Does the reverse for `rows` rows of `count` bf16x2, which become twice as many rows of floats.
  void (*widen)(const float* bf16x2, int64_t rows, int64_t count, float* to);

  // These convert a whole number of vectors. Each float must be a finite float16 already.
  void (*to_float16)(const float* from, int64_t count, void* to);
  void (*from_float16)(const void* from, int64_t count, float* to);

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

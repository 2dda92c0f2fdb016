#pragma once

#include "engine/executors/cpu/simd/tiles.h"
#include "engine/executors/cpu/weight_store.h"
#include "engine/graph/constant.h"

namespace cameo::cpu {

// Refers to a matrix with any strides.
struct Matrix {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

// Copies the columns [first, first + count) into rows that are `pitch` apart, and zeroes the rest of those rows.
void pack_panel(const TileKernels& simd, const Matrix& from, int64_t first, int64_t count, float* to, int64_t pitch);

// Rounds each two rows of a panel to one row of bf16x2. `to` may be `from`. If the number of rows is odd, `from` needs
// room for one more.
void pack_bf16x2_rows(const TileKernels& simd, float* from, int64_t rows, int64_t pitch, float* to);

// Copies the matrix into dense rows.
void copy_matrix(const TileKernels& simd, const Matrix& from, float* to);

// Says how a tensor of weights is read as a matrix. Its rows are each tap's channels in turn, and its columns are the
// output channels. Each group of columns sees its own channels of the input.
struct WeightLayout {
  int64_t taps = 1;
  int64_t channels = 0;
  int64_t columns = 0;
  int64_t groups = 1;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;
  int64_t column_stride = 0;
  bool may_pair = false;  // Narrow panels may be packed for Operands::kFloatPairs.

  auto attributes() const {
    return std::tie(taps, channels, columns, groups, tap_stride, channel_stride, column_stride, may_pair);
  }
  int64_t depth() const { return taps * channels; }
};

// Says when weights are stored in 16 bits. That loses nothing for a model that was saved in bfloat16 or float16.
// kAlways rounds them to bfloat16.
enum class Halving { kNever, kIfExact, kAlways };

enum class Storage { kFloats, kBf16x2, kFloat16 };

// Holds constant weights as panels of a tile's width that lie one after another. A row of a panel has a 32-bit word for
// each column, which is one float or one bf16x2. Two rows of float16 take the place of one such row.
struct PackedWeights {
  struct Panel {
    int64_t offset;  // This counts words.
    int64_t pitch;   // The panel has this many words for each word of a column.
    int64_t column;
    int columns;
    int64_t first_channel;  // This is the first input channel of the panel's group.
    bool is_paired;
  };

  WeightLayout layout;
  std::vector<Panel> panels;
  Storage storage = Storage::kFloats;
  std::shared_ptr<std::byte> data;

  bool is_halved() const { return storage != Storage::kFloats; }
  int64_t rows() const { return layout.depth() >> is_halved(); }
  bool is_paired() const { return panels.back().is_paired; }  // Only the last panel of each group can be.
  int64_t words() const { return panels.back().offset + panels.back().pitch * rows(); }
  const float* start(const Panel& panel) const { return reinterpret_cast<const float*>(data.get()) + panel.offset; }

  // Turns `count` rows of a halved panel, from `first` on, into twice as many rows of floats.
  void widen(const TileKernels& simd, const Panel& panel, int64_t first, int64_t count, float* to) const;
};

// Packs a constant, or returns the packed form that an earlier plan made.
std::shared_ptr<const PackedWeights> pack_weights(Constant& weights, const WeightLayout& layout, Halving halving,
                                                  const TileKernels& simd, WeightStore& store);

}  // namespace cameo::cpu

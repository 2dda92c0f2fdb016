#include "engine/executors/cpu/products/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/executors/cpu/sizes.h"

namespace cameo::cpu {
namespace {

using Panel = PackedWeights::Panel;

// Smaller weights stay in the cache, where widening them would only cost time.
constexpr int64_t kWorthHalving = 1 << 16;

bool fits_bfloat16(float value) { return (std::bit_cast<uint32_t>(value) & 0xFFFF) == 0; }

// A finite float16 has 11 significant bits, and is a multiple of 2^-24.
bool fits_float16(float value) {
  const float size = std::abs(value), units = size * 0x1p24f;
  return (std::bit_cast<uint32_t>(value) & 0x1FFF) == 0 && size <= 65504 &&
         units == static_cast<float>(static_cast<int64_t>(units));
}

Storage storage_for(std::span<const float> weights, Halving halving) {
  if (halving == Halving::kAlways) return Storage::kBf16x2;
  if (halving == Halving::kNever || weights.size() < kWorthHalving) return Storage::kFloats;
  if (std::ranges::all_of(weights, [](float value) { return fits_bfloat16(value); })) return Storage::kBf16x2;
  return std::ranges::all_of(weights, [](float value) { return fits_float16(value); }) ? Storage::kFloat16
                                                                                       : Storage::kFloats;
}

Matrix tap_matrix(const float* weights, const WeightLayout& layout, int64_t tap) {
  return {const_cast<float*>(weights) + tap * layout.tap_stride, layout.channels, layout.columns, layout.channel_stride,
          layout.column_stride};
}

// Returns where the word `k` of a column lies in a panel.
int64_t place_of(const Panel& panel, int64_t k, int64_t column) {
  return panel.is_paired ? (k - k % 2) * panel.pitch + 2 * column + k % 2 : k * panel.pitch + column;
}

PackedWeights empty_panels(const WeightLayout& layout, Storage storage, const TileKernels& simd, WeightStore& store) {
  PackedWeights packed{layout, {}, storage};
  const int64_t per_group = layout.columns / layout.groups;
  int64_t offset = 0;
  for (int64_t group = 0; group < layout.groups; ++group) {
    for (int64_t first = 0; first < per_group; first += simd.panel_width) {
      const int columns = static_cast<int>(std::min<int64_t>(simd.panel_width, per_group - first));
      const bool is_paired = layout.may_pair && !packed.is_halved() && columns <= simd.paired_width;
      const int64_t pitch = round_up(columns, simd.lanes >> is_paired);
      packed.panels.push_back({offset, pitch, group * per_group + first, columns, group * layout.channels, is_paired});
      offset += pitch * packed.rows();
    }
  }
  packed.data = store.allocate(packed.words() * sizeof(float));
  return packed;
}

PackedWeights pack(const Tensor& tensor, const WeightLayout& layout, Halving halving, const TileKernels& simd,
                   WeightStore& store) {
  const std::span<const float> weights = tensor.values<float>();
  PackedWeights packed = empty_panels(layout, storage_for(weights, halving), simd, store);
  std::vector<float> staging(packed.is_halved() || packed.is_paired() ? simd.panel_width * layout.depth() : 0);
  for (const Panel& panel : packed.panels) {
    float* const words = reinterpret_cast<float*>(packed.data.get()) + panel.offset;
    checkpoint(layout.depth() * panel.pitch);
    float* to = packed.is_halved() || panel.is_paired ? staging.data() : words;
    for (int64_t tap = 0; tap < layout.taps; ++tap) {
      pack_panel(simd, tap_matrix(weights.data(), layout, tap), panel.column, panel.columns,
                 to + tap * layout.channels * panel.pitch, panel.pitch);
    }
    if (packed.storage == Storage::kBf16x2) pack_bf16x2_rows(simd, to, layout.depth(), panel.pitch, words);
    if (packed.storage == Storage::kFloat16) simd.to_float16(to, layout.depth() * panel.pitch, words);
    for (int64_t k = 0; panel.is_paired && k < layout.depth(); ++k) {
      for (int j = 0; j < panel.columns; ++j) words[place_of(panel, k, j)] = to[k * panel.pitch + j];
    }
  }
  return packed;
}

Tensor unpack(const PackedWeights& packed, const std::vector<int64_t>& shape, const TileKernels& simd) {
  const WeightLayout& layout = packed.layout;
  Tensor tensor(DType::kFloat32, shape);
  std::vector<float> widened(packed.is_halved() ? simd.panel_width * layout.depth() : 0);
  for (const Panel& panel : packed.panels) {
    if (packed.is_halved()) packed.widen(simd, panel, 0, packed.rows(), widened.data());
    const float* floats = packed.is_halved() ? widened.data() : packed.start(panel);
    for (int64_t k = 0; k < layout.depth(); ++k) {
      const Matrix to = tap_matrix(tensor.values<float>().data(), layout, k / layout.channels);
      float* row = to.data + k % layout.channels * to.row_stride;
      for (int j = 0; j < panel.columns; ++j)
        row[(panel.column + j) * to.column_stride] = floats[place_of(panel, k, j)];
    }
  }
  return tensor;
}

}  // namespace

void PackedWeights::widen(const TileKernels& simd, const Panel& panel, int64_t first, int64_t count, float* to) const {
  const float* from = start(panel) + first * panel.pitch;
  storage == Storage::kBf16x2 ? simd.widen(from, count, panel.pitch, to)
                              : simd.from_float16(from, 2 * count * panel.pitch, to);
}

void pack_panel(const TileKernels& simd, const Matrix& from, int64_t first, int64_t count, float* to, int64_t pitch) {
  const float* source = from.data + first * from.column_stride;
  const bool is_transposed = from.row_stride == 1 && from.column_stride != 1;
  if (is_transposed) simd.transpose(source, from.column_stride, to, pitch, from.rows, count);
  for (int64_t row = 0; row < from.rows && (!is_transposed || count < pitch);
       ++row, source += from.row_stride, to += pitch) {
    if (from.column_stride == 1) {
      std::copy_n(source, count, to);
    } else if (!is_transposed) {
      for (int64_t j = 0; j < count; ++j) to[j] = source[j * from.column_stride];
    }
    std::fill(to + count, to + pitch, 0.0f);
  }
}

void pack_bf16x2_rows(const TileKernels& simd, float* from, int64_t rows, int64_t pitch, float* to) {
  std::fill_n(from + rows * pitch, rows % 2 * pitch, 0.0f);
  for (int64_t row = 0; row < rows; row += 2, from += 2 * pitch, to += pitch)
    simd.interleave(from, from + pitch, pitch, to);
}

void copy_matrix(const TileKernels& simd, const Matrix& from, float* to) {
  if (from.column_stride == 1 && from.row_stride == from.columns) {
    std::copy_n(from.data, from.rows * from.columns, to);
  } else {
    pack_panel(simd, from, 0, from.columns, to, from.columns);
  }
}

std::shared_ptr<const PackedWeights> pack_weights(Constant& weights, const WeightLayout& layout, Halving halving,
                                                  const TileKernels& simd, WeightStore& store) {
  return weights.packed<PackedWeights>(
      "panels " + describe(std::tie(simd.panel_width, layout, halving)),
      [&](const Tensor& tensor) { return pack(tensor, layout, halving, simd, store); },
      [shape = weights.shape(), &simd](const PackedWeights& packed) { return unpack(packed, shape, simd); });
}

}  // namespace cameo::cpu

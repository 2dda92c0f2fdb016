#include "engine/executors/cpu/simd/tiles.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/tiles.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

HWY_INLINE Vec load_weights(const float* from) { return load(from); }

HWY_INLINE Vec load_weights(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), from));
}

template <typename Weight, int kRows, int kVectors>
void multiply_tile(const Tile& tile) {
  const int64_t column = tile.column, last_count = tile.columns - (kVectors - 1) * kLanes;
  Vec sums[kRows][kVectors];
  const auto for_each_sum = [&](auto f) CAMEO_INLINED {
    unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED {
      const int row = i / kVectors, v = i % kVectors;
      f(sums[row][v], row, column + v * kLanes, v + 1 < kVectors ? kLanes : last_count);
    });
  };
  if (tile.resumes) {
    for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n) CAMEO_INLINED { sum = load(tile.c[row] + at, n); });
  } else {
    for_each_sum([&](Vec& sum, int, int64_t, int64_t) CAMEO_INLINED { sum = splat(0); });
  }

  const auto* b = static_cast<const Weight*>(tile.b);
  const std::byte* ahead = tile.ahead;
  const int64_t depth = tile.depth, b_pitch = tile.b_pitch, ahead_step = tile.ahead_step;
  for (int run = 0; run < tile.runs; ++run) {
    const float* a[kRows];
    unrolled<kRows>([&](int row) CAMEO_INLINED { a[row] = tile.a[run * kTileRows + row] + tile.a_offset; });
    for (int64_t k = 0; k < depth; ++k, b += b_pitch, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      Vec weights[kVectors];
      unrolled<kVectors>([&](int v) CAMEO_INLINED { weights[v] = load_weights(b + v * kLanes); });
      unrolled<kRows>([&](int row) CAMEO_INLINED {
        const Vec x = splat(a[row][k]);
        unrolled<kVectors>([&](int v) CAMEO_INLINED { sums[row][v] = hn::MulAdd(x, weights[v], sums[row][v]); });
      });
    }
  }

  if (tile.finish) {
    const Finish finish = *tile.finish;
    for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n)
                     CAMEO_INLINED { sum = finish_sum(sum, finish, tile.residual[row], at, n); });
  }
  float* c[kRows];
  unrolled<kRows>([&](int row) CAMEO_INLINED { c[row] = tile.c[row]; });
  for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n) CAMEO_INLINED { store(sum, c[row] + at, n); });
}

template <typename Weight, int... kShapes>
constexpr auto tiles_of_each_shape(std::integer_sequence<int, kShapes...>) {
  return std::array{multiply_tile<Weight, kShapes / kTileVectors + 1, kShapes % kTileVectors + 1>...};
}

void multiply(const Tile& tile) {
  constexpr std::make_integer_sequence<int, kTileRows * kTileVectors> kShapes;
  static constexpr auto kForFloat = tiles_of_each_shape<float>(kShapes);
  static constexpr auto kForBfloat16 = tiles_of_each_shape<hwy::bfloat16_t>(kShapes);
  (tile.b_is_bfloat16 ? kForBfloat16 : kForFloat)[(tile.rows - 1) * kTileVectors + (tile.columns - 1) / kLanes](tile);
}

void transpose_4x4(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * to_pitch + i % 4] = from[i % 4 * from_pitch + i / 4];
#else
  const hn::Full128<float> four;
  const auto r0 = hn::LoadU(four, from), r1 = hn::LoadU(four, from + from_pitch);
  const auto r2 = hn::LoadU(four, from + 2 * from_pitch), r3 = hn::LoadU(four, from + 3 * from_pitch);
  const auto low02 = hn::InterleaveLower(four, r0, r2), low13 = hn::InterleaveLower(four, r1, r3);
  const auto high02 = hn::InterleaveUpper(four, r0, r2), high13 = hn::InterleaveUpper(four, r1, r3);
  hn::StoreU(hn::InterleaveLower(four, low02, low13), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(four, high02, high13), four, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, to + 3 * to_pitch);
#endif
}

void transpose(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows, int64_t columns) {
  // Strips of a cache line, so that each line is written whole before the next is begun.
  constexpr int64_t kStrip = 16;
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t strip = 0; strip < whole_columns; strip += kStrip) {
    for (int64_t i = 0; i < whole_rows; i += 4) {
      for (int64_t j = strip; j < std::min(strip + kStrip, whole_columns); j += 4) {
        transpose_4x4(from + j * from_pitch + i, from_pitch, to + i * to_pitch + j, to_pitch);
      }
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      to[i * to_pitch + j] = from[j * from_pitch + i];
  }
}

double spin(int64_t rounds) {
  constexpr int kChains = 12;  // more than the latency of a multiply-add times the units that do it
  Vec sums[kChains];
  unrolled<kChains>([&](int i) CAMEO_INLINED { sums[i] = splat(static_cast<float>(i + rounds % 2)); });
  for (int64_t round = 0; round < rounds; ++round) {
    unrolled<kChains>([&](int i) CAMEO_INLINED { sums[i] = hn::MulAdd(sums[i], splat(0.5f), splat(1)); });
  }
  unrolled<kChains - 1>([&](int i) CAMEO_INLINED { sums[0] = sums[0] + sums[i + 1]; });
  return sum_of(sums[0]) > 0 ? 2.0 * kChains * kLanes * static_cast<double>(rounds) : 0;
}

}  // namespace

const TileKernels* kernels_for_tiles() {
  static constexpr TileKernels kKernels{HWY_TARGET, kLanes, kTileVectors * kLanes, multiply, finish_rows,
                                        transpose,  spin};
  return &kKernels;
}

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(kernels_for_tiles);

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_for_tiles)(); }

}  // namespace cameo::cpu
#endif

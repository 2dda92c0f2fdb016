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

constexpr hn::RebindToUnsigned<Floats> kWords;

HWY_INLINE Vec first_of(Vec bf16x2) { return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, bf16x2))); }
HWY_INLINE Vec second_of(Vec bf16x2) { return hn::And(bf16x2, hn::BitCast(kFloats, hn::Set(kWords, 0xFFFF0000))); }

// Only AVX512-BF16 gains from bf16x2 products. The scalar target emulates them, so that their path is tested on every
// machine.
constexpr bool kHasBf16x2 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_SCALAR;

HWY_INLINE Vec add_bf16x2_products(Vec sums, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX3
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));  // Highway 1.0.3 has no target for it.
  return sums;
#else
  return hn::MulAdd(first_of(a), first_of(b), hn::MulAdd(second_of(a), second_of(b), sums));
#endif
}

bool multiplies_bf16x2() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return kHasBf16x2;
#endif
}

// Returns the nearest bfloat16, in the high half of each word.
HWY_INLINE hn::Vec<decltype(kWords)> rounded_high(Vec x) {
  const auto bits = hn::BitCast(kWords, x);
  const auto nearest = bits + hn::Set(kWords, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(kWords, 1));
  return hn::IfThenElse(hn::RebindMask(kWords, hn::IsNaN(x)), bits | hn::Set(kWords, 0x400000), nearest);
}

// Makes a bf16x2 from each lane of `first` and the same lane of `second`.
HWY_INLINE Vec bf16x2_of(Vec first, Vec second) {
  const auto high = rounded_high(second) & hn::Set(kWords, 0xFFFF0000);
  return hn::BitCast(kFloats, high | hn::ShiftRight<16>(rounded_high(first)));
}

// Makes a bf16x2 from each two neighbouring floats. This is right only where kHasBf16x2 is true.
HWY_INLINE Vec neighbours_as_bf16x2(Vec first, Vec second) {
#if HWY_TARGET == HWY_AVX3
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
  return first;
#else
  return bf16x2_of(first, second);  // The scalar target has one lane.
#endif
}

void round_to_bf16x2(const float* const* rows, int count, int64_t length, float* to, int64_t to_pitch) {
  for (int row = 0; row < count; ++row, to += to_pitch) {
    const float* from = rows[row];
    int64_t i = 0;
    for (; i + 2 * kLanes <= length; i += 2 * kLanes)
      store(neighbours_as_bf16x2(load(from + i), load(from + i + kLanes)), to + i / 2);
    if (i == length) continue;
    const int64_t rest = length - i - kLanes;
    store(neighbours_as_bf16x2(load(from + i, length - i), rest > 0 ? load(from + i + kLanes, rest) : splat(0)),
          to + i / 2);
  }
}

void interleave(const float* first, const float* second, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) store(bf16x2_of(load(first + i), load(second + i)), to + i);
}

template <Operands kOperands, int kRows, int kVectors>
void multiply_tile(const Tile& tile) {
  const int64_t column = tile.column, last_count = tile.columns - (kVectors - 1) * kLanes;
  Vec sums[kRows][kVectors];
  // Calls f(sum, row, column, count). One test for a ragged tail serves all the sums.
  const auto for_each_sum = [&](auto f) CAMEO_INLINED {
    const auto with_tail = [&](int64_t tail) CAMEO_INLINED {
      unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED {
        const int row = i / kVectors, v = i % kVectors;
        f(sums[row][v], row, column + v * kLanes, v + 1 < kVectors ? kLanes : tail);
      });
    };
    HWY_LIKELY(last_count >= kLanes) ? with_tail(kLanes) : with_tail(last_count);
  };
  unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED { sums[i / kVectors][i % kVectors] = splat(0); });
  if (tile.resumes) {
    for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n) CAMEO_INLINED { sum = load(tile.c[row] + at, n); });
  }

  const auto* b = static_cast<const float*>(tile.b);
  // An unused stream points at the weights, since prefetching a null address would walk the page tables each time.
  const auto start = [&](const Stream& stream) {
    return stream.step > 0 ? stream.at : static_cast<const std::byte*>(tile.b);
  };
  const std::byte *ahead = start(tile.ahead[0]), *also_ahead = start(tile.ahead[1]);
  const int64_t ahead_step = tile.ahead[0].step, also_step = tile.ahead[1].step;
  const int64_t depth = tile.depth, b_pitch = tile.b_pitch;
  for (int run = 0; run < tile.runs; ++run) {
    const float* a[kRows];
    unrolled<kRows>([&](int row) CAMEO_INLINED { a[row] = tile.a[run * tile.a_pitch + row] + tile.a_offset; });
    const auto add_terms = [&](int64_t k, auto weights_of) CAMEO_INLINED {
      Vec weights[kVectors];
      unrolled<kVectors>([&](int v) CAMEO_INLINED { weights[v] = weights_of(load(b + v * kLanes)); });
      unrolled<kRows>([&](int row) CAMEO_INLINED {
        const Vec x = splat(a[row][k]);
        unrolled<kVectors>([&](int v) CAMEO_INLINED {
          Vec& sum = sums[row][v];
          sum =
              kOperands == Operands::kBf16x2 ? add_bf16x2_products(sum, x, weights[v]) : hn::MulAdd(x, weights[v], sum);
        });
      });
    };
    const auto add_row = [&](int64_t k) CAMEO_INLINED {
      // A wide panel is read faster than the hardware prefetcher brings it from L2.
      if constexpr (kVectors * kLanes > 2 * kMaxLanes) {
        unrolled<kVectors>([&](int v) CAMEO_INLINED { __builtin_prefetch(b + (8 * kVectors + v) * kLanes); });
      }
      if constexpr (kOperands == Operands::kFloatsByBf16x2) {
        add_terms(2 * k, [](Vec bf16x2) CAMEO_INLINED { return first_of(bf16x2); });
        asm("" : "+r"(b));  // This forces the bf16x2 to be loaded again, since keeping them would spill a sum.
        add_terms(2 * k + 1, [](Vec bf16x2) CAMEO_INLINED { return second_of(bf16x2); });
      } else {
        add_terms(k, [](Vec words) CAMEO_INLINED { return words; });
      }
      b += b_pitch;
    };
    constexpr int kTurn = rows_per_turn(kOperands);
    int64_t k = depth % kTurn;
    if (k == 1) add_row(0);
    for (; k < depth; k += kTurn, ahead += ahead_step, also_ahead += also_step) {
      __builtin_prefetch(ahead, 0, 2);
      add_row(k);
      __builtin_prefetch(also_ahead, 0, 2);
      if constexpr (kTurn == 2) add_row(k + 1);
    }
  }

  // This does what RegisterEpilogue does, but tests each option once for the whole tile.
  if (const EpilogueArgs* epilogue = tile.epilogue) {
    unrolled<kVectors>([&](int v) CAMEO_INLINED {
      const Vec scale = load(epilogue->scale + column + v * kLanes), bias = load(epilogue->bias + column + v * kLanes);
      unrolled<kRows>([&](int row) CAMEO_INLINED { sums[row][v] = hn::MulAdd(sums[row][v], scale, bias); });
    });
    if (epilogue->adds_first) {
      for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n)
                       CAMEO_INLINED { sum = sum + load(tile.residual[row] + at, n); });
    }
    if (epilogue->clamps) {
      const Vec low = splat(epilogue->low), high = splat(epilogue->high);
      unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED {
        Vec& sum = sums[i / kVectors][i % kVectors];
        sum = at_most(at_least(sum, low), high);
      });
    }
  }
  float* c[kRows];  // Copies cannot alias the stores.
  unrolled<kRows>([&](int row) CAMEO_INLINED { c[row] = tile.c[row]; });
  for_each_sum([&](Vec& sum, int row, int64_t at, int64_t n) CAMEO_INLINED { store(sum, c[row] + at, n); });
}

template <Operands kOperands, int... kShapes>
constexpr auto tiles_of_each_shape(std::integer_sequence<int, kShapes...>) {
  return std::array{multiply_tile<kOperands, kShapes / kTileVectors + 1, kShapes % kTileVectors + 1>...};
}

void multiply(const Tile& tile) {
  constexpr std::make_integer_sequence<int, kTileRows * kTileVectors> kShapes;
  static constexpr std::array kTiles{
      tiles_of_each_shape<Operands::kFloats>(kShapes), tiles_of_each_shape<Operands::kFloatsByBf16x2>(kShapes),
      tiles_of_each_shape<(kHasBf16x2 ? Operands::kBf16x2 : Operands::kFloats)>(kShapes)};
  kTiles[static_cast<int>(tile.operands)][(tile.rows - 1) * kTileVectors + (tile.columns - 1) / kLanes](tile);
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
  // This is the fast path for interleaving the three planes of a color picture.
  for (; columns == 3 && to_pitch == 3 && rows >= kLanes; rows -= kLanes, from += kLanes, to += 3 * kLanes) {
    hn::StoreInterleaved3(load(from), load(from + from_pitch), load(from + 2 * from_pitch), kFloats, to);
  }
  // The work goes in strips as wide as a cache line, so that each line is written whole before the next is begun.
  constexpr int64_t kStrip = 16;
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t strip = 0; strip < whole_columns; strip += kStrip) {
    for (int64_t i = 0; i < whole_rows; i += 4) {
      for (int64_t j = strip; j < std::min(strip + kStrip, whole_columns); j += 4) {
        transpose_4x4(from + j * from_pitch + i, from_pitch, to + i * to_pitch + j, to_pitch);
      }
    }
  }
  for (int64_t j = whole_rows == rows ? whole_columns : 0; j < columns; ++j) {
#pragma GCC unroll 4
    for (int64_t i = j < whole_columns ? whole_rows : 0; i < rows; ++i) to[i * to_pitch + j] = from[j * from_pitch + i];
  }
}

double spin(int64_t rounds) {
  constexpr int kChains = 12;  // This exceeds the latency of a multiply-add times the number of units that do it.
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
  static const TileKernels kKernels{HWY_TARGET,      kLanes,     kTileVectors * kLanes, multiplies_bf16x2(), multiply,
                                    round_to_bf16x2, interleave, epilogue_of_rows,      transpose,           spin};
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

#include "engine/executors/cpu/simd/tiles.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/tiles.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/bf16x2-inl.h"
#include "engine/executors/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

// A tile of this height keeps 24 sums in the 32 registers of AVX-512 or NEON, and 12 in the 16 of AVX2. Taller and
// narrower tiles load more for each multiply-add: on Ice Lake, 12 x 2 vectors reach 92% of the speed of 6 x 4.
constexpr int kTileRows = 6;
static_assert(kTileRows <= kMaxTileRows);

// Ice Lake does little more than one 512-bit load a cycle, which holds a tile of 1 vector to half the speed of one
// of 4. With AVX2, the six sums of 1 vector are too few to hide their latency.
constexpr int kPairedWidth = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? kPanelWidth / 2 : 0;

// A new tile loads its first sums from here. That is as quick as zeroing them, and needs no branch.
alignas(kCacheLine) constexpr float kNoSums[kTileVectors * kLanes] = {};

// On Zen 4, a wide panel is read faster than the hardware prefetcher brings it from L2. Intel's keeps up, and there the
// extra instructions cost 4%, except in tiles so short that they wait for memory.
HWY_INLINE bool prefetches_panels() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// Ice Lake reads memory a fifth faster from eight pages at once than from one. Called for each line of a block of pages
// in order, this prefetches each line of the next block, going round its pages.
HWY_INLINE void prefetch_across_pages(const float* line) {
  constexpr uintptr_t kPages = 8, kPage = 4096, kBlock = kPages * kPage;
  const auto address = reinterpret_cast<uintptr_t>(line);
  const uintptr_t offset = address % kBlock, number = offset / kCacheLine;
  __builtin_prefetch(reinterpret_cast<const char*>(line) - offset + kBlock + number % kPages * kPage +
                     number / kPages * kCacheLine);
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

void widen(const float* bf16x2, int64_t rows, int64_t count, float* to) {
  for (int64_t row = 0; row < rows; ++row, bf16x2 += count, to += 2 * count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      store(first_of(load(bf16x2 + i)), to + i);
      store(second_of(load(bf16x2 + i)), to + count + i);
    }
  }
}

constexpr hn::Rebind<hwy::float16_t, Floats> kHalves;

HWY_INLINE Vec load_float16(const void* from, int64_t index) {
  return hn::PromoteTo(kFloats, hn::LoadU(kHalves, static_cast<const hwy::float16_t*>(from) + index));
}

void to_float16(const float* from, int64_t count, void* to) {
  for (int64_t i = 0; i < count; i += kLanes)
    hn::StoreU(hn::DemoteTo(kHalves, load(from + i)), kHalves, static_cast<hwy::float16_t*>(to) + i);
}

void from_float16(const void* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) store(load_float16(from, i), to + i);
}

// Reads and writes the vectors of one row of a tile. AVX-512 masks the last one for free. Other instruction sets are
// given only whole vectors, since a branch for the tail would make the compiler spill the sums.
constexpr bool kMasksTails = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

template <int kVectors>
class TileRow {
 public:
  HWY_INLINE explicit TileRow(int columns) : tail_(hn::FirstN(kFloats, columns - (kVectors - 1) * kLanes)) {}

  HWY_INLINE Vec read(const float* row, int v) const {
    return is_masked(v) ? hn::MaskedLoad(tail_, kFloats, row + v * kLanes) : load(row + v * kLanes);
  }
  HWY_INLINE void write(Vec values, float* row, int v) const {
    is_masked(v) ? hn::BlendedStore(values, tail_, kFloats, row + v * kLanes) : store(values, row + v * kLanes);
  }

 private:
  static constexpr bool is_masked(int v) { return kMasksTails && v == kVectors - 1; }
  hn::Mask<Floats> tail_;
};

// Stores a tile's sums, after the first part of its epilogue. It goes column by column, since the registers have room
// for the scale and bias of only one.
template <int kRows, int kVectors>
HWY_INLINE void store_sums(const Tile& tile, const Vec (&sums)[kRows][kVectors]) {
  const TileRow<kVectors> access(tile.columns);
  const int64_t column = tile.column;
  float* c[kRows];  // Copies cannot alias the stores.
  unrolled<kRows>([&](int row) CAMEO_INLINED { c[row] = tile.c[row] + column; });
  if (!tile.epilogue) {
    return unrolled<kRows * kVectors>(
        [&](int i) CAMEO_INLINED { access.write(sums[i / kVectors][i % kVectors], c[i / kVectors], i % kVectors); });
  }

  const EpilogueArgs& epilogue = *tile.epilogue;
  const float *const scales = epilogue.scale + column, *const biases = epilogue.bias + column;
  const auto store_each = [&](auto finish) CAMEO_INLINED {
    unrolled<kVectors>([&](int v) CAMEO_INLINED {
      const Vec scale = load(scales + v * kLanes), bias = load(biases + v * kLanes);
      unrolled<kRows>([&](int row) CAMEO_INLINED {
        access.write(finish(hn::MulAdd(sums[row][v], scale, bias), row, v), c[row], v);
      });
    });
  };
  if (!epilogue.adds_first && !epilogue.clamps) return store_each([](Vec x, int, int) CAMEO_INLINED { return x; });

  const Vec low = splat(epilogue.low), high = splat(epilogue.high);
  const auto clamped = [&](Vec x, int, int) CAMEO_INLINED { return at_most(at_least(x, low), high); };
  if (!epilogue.adds_first) return store_each(clamped);
  const float* residual[kRows];
  unrolled<kRows>([&](int row) CAMEO_INLINED { residual[row] = tile.residual[row] + column; });
  store_each([&](Vec x, int row, int v) CAMEO_INLINED { return clamped(x + access.read(residual[row], v), row, v); });
}

HWY_INLINE Vec splat_pair(const float* terms) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  double pair = 0;
  std::memcpy(&pair, terms, sizeof pair);
  return hn::BitCast(kFloats, hn::Set(hn::Repartition<double, Floats>(), pair));
#else
  // These targets pair nothing.
  return splat(*terms);
#endif
}

// Adds the two lanes of each pair, and returns those of `low` followed by those of `high`.
HWY_INLINE Vec add_pairs(Vec low, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
#else
  return low + high;
#endif
}

// Adds the products of all of a tile's terms to `sums`.
template <Operands kOperands, bool kHasRuns, int kRows, int kVectors>
HWY_INLINE void add_products(const Tile& tile, Vec (&sums)[kRows][kVectors]) {
  constexpr bool kPairs = kOperands == Operands::kFloatPairs;
  const auto* b = static_cast<const float*>(tile.b);
  const int64_t depth = tile.depth >> kPairs;
  const bool prefetches_panel = kVectors > 2 && (kRows <= 2 || prefetches_panels());
  const bool streams_panel = HWY_ARCH_X86 && kVectors > 2 && kRows <= 2 && !prefetches_panels();
  constexpr int kTurn = widens_weights(kOperands) ? kRowsPerTurn / 2 : kRowsPerTurn;  // Those rows hold two terms.
  Prefetcher<kPanelLines> prefetcher(tile.ahead, b, tile.column, kTurn);
  int run = 0;
  do {
    const float* a[kRows];
    unrolled<kRows>([&](int row) CAMEO_INLINED { a[row] = tile.a[run * tile.a_pitch + row] + tile.a_offset; });
    const auto add_terms = [&](int64_t k, auto weights_of) CAMEO_INLINED {
      Vec weights[kVectors];
      unrolled<kVectors>([&](int v) CAMEO_INLINED { weights[v] = weights_of(v * kLanes); });
      unrolled<kRows>([&](int row) CAMEO_INLINED {
        const Vec x = kPairs ? splat_pair(a[row] + 2 * k) : splat(a[row][k]);
        unrolled<kVectors>([&](int v) CAMEO_INLINED {
          Vec& sum = sums[row][v];
          sum = kOperands == Operands::kBf16x2 ? add_bf16x2_products(sum, x, weights[v])
                                               : add_product(sum, x, weights[v]);
        });
      });
    };
    const auto add_row = [&](int64_t k) CAMEO_INLINED {
      if constexpr (kOperands == Operands::kFloatsByBf16x2) {
        add_terms(2 * k, [&](int i) CAMEO_INLINED { return first_of(load(b + i)); });
        asm("" : "+r"(b));  // This forces the bf16x2 to be loaded again, since keeping them would spill a sum.
        add_terms(2 * k + 1, [&](int i) CAMEO_INLINED { return second_of(load(b + i)); });
      } else if constexpr (kOperands == Operands::kFloatsByFloat16) {
        add_terms(2 * k, [&](int i) CAMEO_INLINED { return load_float16(b, i); });
        add_terms(2 * k + 1, [&](int i) CAMEO_INLINED { return load_float16(b, kVectors * kLanes + i); });
      } else {
        add_terms(k, [&](int i) CAMEO_INLINED { return load(b + i); });
      }
      b += kVectors * kLanes;
    };
    int64_t k = 0;
    for (; k + kTurn <= depth; k += kTurn) {
      prefetcher.turn();
      if (streams_panel) {
        unrolled<kTurn * kVectors>([&](int i) CAMEO_INLINED { prefetch_across_pages(b + i * kLanes); });
      } else if (HWY_UNLIKELY(prefetches_panel)) {
        unrolled<kTurn * kVectors>([&](int i) CAMEO_INLINED { __builtin_prefetch(b + (8 * kVectors + i) * kLanes); });
      }
      unrolled<kTurn>([&](int i) CAMEO_INLINED { add_row(k + i); });
    }
    for (; k < depth; ++k) add_row(k);
  } while (kHasRuns && ++run < tile.runs);
}

// A loop over runs makes GCC spill the sums on their way in and out. Short tiles feel that, so tiles of one run have
// code without it.
template <Operands kOperands, bool kHasRuns, int kRows, int kVectors>
void multiply_tile(const Tile& tile) {
  constexpr int kResults = kOperands == Operands::kFloatPairs ? (kVectors + 1) / 2 : kVectors;
  Vec sums[kRows][kResults];
  const auto start_sums = [&](auto first_of) CAMEO_INLINED {
    const TileRow<kResults> access(tile.columns);
    unrolled<kRows>([&](int row) CAMEO_INLINED {
      const float* start = tile.resumes ? tile.c[row] + tile.column : kNoSums;
      asm("" : "+r"(start));  // This keeps GCC from making a branch of it after all.
      unrolled<kResults>([&](int v) CAMEO_INLINED { sums[row][v] = first_of(access.read(start, v), row, v); });
    });
  };
  if constexpr (kOperands == Operands::kFloatPairs) {
    Vec pairs[kRows][kVectors];
    unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED { pairs[i / kVectors][i % kVectors] = splat(0); });
    add_products<kOperands, kHasRuns>(tile, pairs);
    start_sums([&](Vec earlier, int row, int v) CAMEO_INLINED {
      return earlier + add_pairs(pairs[row][2 * v], pairs[row][std::min(2 * v + 1, kVectors - 1)]);
    });
  } else {
    start_sums([](Vec earlier, int, int) CAMEO_INLINED { return earlier; });
    add_products<kOperands, kHasRuns>(tile, sums);
  }
  store_sums(tile, sums);
}

// Operands that a target does not have get the code of plain floats, and so take no time to compile.
template <Operands kWanted, bool kHasRuns>
constexpr auto tiles_of_each_shape() {
  constexpr bool kLacks =
      (kWanted == Operands::kBf16x2 && !kHasBf16x2) || (kWanted == Operands::kFloatPairs && kPairedWidth == 0);
  return []<int... kShapes>(std::integer_sequence<int, kShapes...>) {
    return std::array{multiply_tile<(kLacks ? Operands::kFloats : kWanted), kHasRuns, kShapes / kTileVectors + 1,
                                    kShapes % kTileVectors + 1>...};
  }(std::make_integer_sequence<int, kTileRows * kTileVectors>());
}

void multiply_whole(const Tile& tile) {
  static constexpr std::array kOfManyRuns{tiles_of_each_shape<Operands::kFloats, true>(),
                                          tiles_of_each_shape<Operands::kFloatPairs, true>()};
  static constexpr std::array kOfOneRun{
      tiles_of_each_shape<Operands::kFloats, false>(), tiles_of_each_shape<Operands::kFloatPairs, false>(),
      tiles_of_each_shape<Operands::kFloatsByBf16x2, false>(), tiles_of_each_shape<Operands::kBf16x2, false>(),
      tiles_of_each_shape<Operands::kFloatsByFloat16, false>()};
  const auto operands = static_cast<size_t>(tile.operands);
  const auto& tiles = tile.runs > 1 ? kOfManyRuns[operands] : kOfOneRun[operands];
  const int lanes = tile.operands == Operands::kFloatPairs ? 2 * tile.columns : tile.columns;
  tiles[(tile.rows - 1) * kTileVectors + (lanes - 1) / kLanes](tile);
}

// Runs a tile whose last vector is ragged on copies of its rows, which have room for whole vectors.
HWY_NOINLINE void multiply_padded(const Tile& tile) {
  float results[kTileRows][kTileVectors * kLanes] = {}, residuals[kTileRows][kTileVectors * kLanes] = {};
  float* c[kTileRows];
  const float* residual[kTileRows];
  for (int row = 0; row < tile.rows; ++row) {
    c[row] = results[row];
    residual[row] = residuals[row];
    if (tile.resumes) std::copy_n(tile.c[row] + tile.column, tile.columns, results[row]);
    if (tile.epilogue && tile.epilogue->adds_first)
      std::copy_n(tile.residual[row] + tile.column, tile.columns, residuals[row]);
  }
  Tile padded = tile;
  padded.c = c;
  padded.residual = residual;
  padded.column = 0;
  EpilogueArgs epilogue;
  if (tile.epilogue) {
    epilogue = *tile.epilogue;
    epilogue.scale += tile.column;
    epilogue.bias += tile.column;
    padded.epilogue = &epilogue;
  }
  multiply_whole(padded);
  for (int row = 0; row < tile.rows; ++row) std::copy_n(results[row], tile.columns, tile.c[row] + tile.column);
}

void multiply(const Tile& tile) {
  kMasksTails || tile.columns % kLanes == 0 ? multiply_whole(tile) : multiply_padded(tile);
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
  static const TileKernels kKernels{{kTileRows, kLanes, kTileVectors * kLanes},
                                    HWY_TARGET,
                                    kPairedWidth,
                                    multiplies_bf16x2(),
                                    multiply,
                                    round_to_bf16x2,
                                    interleave,
                                    widen,
                                    to_float16,
                                    from_float16,
                                    epilogue_of_rows,
                                    transpose,
                                    spin};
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

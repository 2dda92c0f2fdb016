#include "engine/executors/cpu/simd/integers.h"

#include <algorithm>
#include <array>
#include <span>

#include "engine/executors/cpu/sizes.h"

#define HWY_WANT_AVX3_DL  // This enables VNNI, which only these kernels gain from.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/integers.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

using IntVec = hn::Vec<decltype(kInts)>;

constexpr hn::RebindToUnsigned<Floats> kWords;
constexpr hn::Rebind<uint8_t, Floats> kBytes;
constexpr int kPanelWidth = kTileVectors * kLanes;

// This is true where the int8 dot product (vpmaddubsw) first sums in 16 bits. Those sums are called narrow below.
#undef CAMEO_NARROW_SUMS
#define CAMEO_NARROW_SUMS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

// Narrow sums take two words at a time, and so leave fewer registers for rows.
constexpr int kWordsAtOnce = CAMEO_NARROW_SUMS ? 2 : 1;
constexpr int kIntegerTileRows = CAMEO_NARROW_SUMS ? 4 : 6;

HWY_INLINE IntVec load_words(const void* from) { return hn::LoadU(kInts, static_cast<const int32_t*>(from)); }

HWY_INLINE IntVec splat_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kInts, word);
}

// In each lane, adds the products of the four unsigned bytes of weights[i] and the four signed ones of terms[i], for
// all i. Where sums are narrow, those of each half of a lane must fit 16 bits.
template <int kCount>
HWY_INLINE IntVec add_dot_products(IntVec sum, const IntVec* weights, const IntVec* terms) {
#if CAMEO_NARROW_SUMS
  const hn::Repartition<int16_t, Floats> halves;
  auto narrow = hn::Zero(halves);
  unrolled<kCount>([&](int i) CAMEO_INLINED {
#if HWY_TARGET == HWY_AVX2
    narrow = narrow + decltype(narrow){_mm256_maddubs_epi16(weights[i].raw, terms[i].raw)};
#else
    narrow = narrow + decltype(narrow){_mm512_maddubs_epi16(weights[i].raw, terms[i].raw)};
#endif
  });
  IntVec unused = hn::Zero(kInts);
  return hn::ReorderWidenMulAccumulate(kInts, narrow, hn::Set(halves, 1), sum, unused);
#else
  unrolled<kCount>([&](int i) CAMEO_INLINED {
#if HWY_TARGET == HWY_AVX3_DL
    // Highway 1.0.3 detects VNNI for this target, but does not allow its intrinsics.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights[i].raw), "v"(terms[i].raw));
#else
    for (int shift = 0; shift < 32; shift += 8) {
      const IntVec weight = hn::ShiftRightSame(weights[i], shift) & hn::Set(kInts, 0xFF);
      sum = sum + weight * hn::ShiftRight<24>(hn::ShiftLeftSame(terms[i], 24 - shift));
    }
#endif
  });
  return sum;
#endif
}

HWY_INLINE hn::Vec<decltype(kBytes)> low_bytes(IntVec words) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_maskz_cvtepi32_epi8(0xFFFF, words.raw)};  // Highway 1.0.3's TruncateTo is wrong on the VNNI target.
#else
  return hn::TruncateTo(kBytes, hn::BitCast(kWords, words));
#endif
}

// Converts between the bytes of one quantization and their levels. A level is the byte minus the zero point, as a
// float.
class Levels {
 public:
  explicit Levels(Quantization how)
      : lowest_(splat(static_cast<float>((how.is_signed ? -128 : 0) - how.zero))),
        highest_(lowest_ + splat(255)),
        zero_(hn::Set(kInts, how.zero)),
        sign_(hn::Set(kInts, how.is_signed ? 128 : 0)) {}

  // Returns the bytes minus the zero point.
  HWY_INLINE Vec read(const uint8_t* from, int64_t count) const {
    uint8_t tail[kLanes] = {};
    if (count < kLanes) from = static_cast<uint8_t*>(std::memcpy(tail, from, count));
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(kBytes, from)) ^ sign_) + lowest_;
  }

  // Rounds ties to even, adds the zero point, and saturates.
  HWY_INLINE void write(Vec levels, uint8_t* to, int64_t count) const {
    const IntVec rounded = hn::BitCast(kInts, hn::Min(hn::Max(levels, lowest_), highest_) + splat(kRounder));
    const auto bytes = low_bytes(rounded + zero_);
    if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kBytes, to);
    uint8_t tail[kLanes];
    hn::StoreU(bytes, kBytes, tail);
    std::memcpy(to, tail, count);
  }

 private:
  Vec lowest_, highest_;
  IntVec zero_, sign_;
};

constexpr hn::ScalableTag<uint8_t> kAllBytes;
constexpr hn::ScalableTag<uint64_t> kOctets;
using ByteVec = hn::Vec<decltype(kAllBytes)>;

#if CAMEO_NARROW_SUMS
// Bytes 0 and 2 of each octet get the saturated sums of the four bytes that share a narrow sum.
HWY_INLINE ByteVec sums_of_four(ByteVec x) {
  x = hn::SaturatedAdd(x, hn::BitCast(kAllBytes, hn::ShiftRight<32>(hn::BitCast(kOctets, x))));
  return hn::SaturatedAdd(x, hn::BitCast(kAllBytes, hn::ShiftRight<8>(hn::BitCast(kOctets, x))));
}

// Returns `x` minus `middle`, except that terms which could overflow a narrow sum are split off into `outliers`. No
// weight is above 255, so terms that add up to between -128 and 127 are safe.
HWY_INLINE ByteVec without_outliers(ByteVec x, uint8_t middle, ByteRows::Outlier place, ByteRows::Outlier*& outliers) {
  const ByteVec center = hn::Set(kAllBytes, middle), above = sums_of_four(hn::SaturatedSub(x, center));
  const ByteVec below = hn::SaturatedSub(sums_of_four(hn::SaturatedSub(center, x)), hn::Set(kAllBytes, 1));
  const auto is_safe = hn::Eq(hn::BitCast(kOctets, above | below) & hn::Set(kOctets, 0x800080), hn::Zero(kOctets));
  if (HWY_LIKELY(hn::AllTrue(kOctets, is_safe))) return x - center;

  uint64_t eighths[hn::MaxLanes(kOctets)];
  hn::StoreU(hn::BitCast(kOctets, hn::ShiftRight<3>(x) - hn::Set(kAllBytes, middle / 8)), kOctets, eighths);
  uint8_t safe[8];
  hn::StoreMaskBits(kOctets, is_safe, safe);
  for (size_t i = 0; i < std::size(eighths); ++i, place.word += 2) {
    std::memcpy(place.eighths, eighths + i, sizeof place.eighths);
    *outliers = place;
    outliers += ~safe[0] >> i & 1;
  }
  return hn::BitCast(kAllBytes, hn::IfThenElse(is_safe, hn::BitCast(kOctets, x - center),
                                               hn::BitCast(kOctets, x & hn::Set(kAllBytes, 7))));
}
#endif

void center(ByteRows& rows) {
  const uint8_t sign = rows.is_signed ? 128 : 0;
  const int32_t zero = rows.zero + sign;
  // The middle is moved up from 0, as far as four terms at the zero point allow. That leaves more room for the output
  // of a ReLU.
  const uint8_t middle = CAMEO_NARROW_SUMS ? std::clamp(zero / 8 * 8, 32, 224) : 128;

  ByteRows::Outlier* outliers = rows.outliers;
  const int64_t pitch = rows.pitch;
  for (int32_t row = 0; row < rows.count; ++row) {
    uint8_t* const bytes = rows.data + row * pitch;
    auto sums = hn::Zero(kOctets);
    for (int64_t at = 0; at < pitch; at += hn::MaxLanes(kAllBytes)) {
      const ByteVec x = hn::LoadU(kAllBytes, bytes + at) ^ hn::Set(kAllBytes, sign);
      sums = sums + hn::SumsOf8(x);
#if CAMEO_NARROW_SUMS
      hn::StoreU(without_outliers(x, middle, {row, static_cast<int32_t>(at / 4)}, outliers), kAllBytes, bytes + at);
#else
      hn::StoreU(x - hn::Set(kAllBytes, middle), kAllBytes, bytes + at);
#endif
    }
    rows.sums[row] = static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(kOctets, sums)) - pitch * zero);
  }
  rows.outlier_count = outliers - rows.outliers;
  rows.zero = zero - middle;
  rows.is_signed = true;
}

// While it multiplies, this prefetches `ahead_step` bytes of the next weights for each word.
template <int kRows>
HWY_NOINLINE void multiply_rows(const uint8_t* a, int64_t pitch, const IntegerTile& tile, const char* ahead,
                                int64_t ahead_step, int32_t* results) {
  IntVec sums[kRows * kTileVectors];
  unrolled<kRows * kTileVectors>([&](int i) CAMEO_INLINED { sums[i] = hn::Zero(kInts); });

  const uint32_t* b = tile.b;
  for (const uint8_t* end = a + 4 * tile.words; a < end; a += 4 * kWordsAtOnce, b += kPanelWidth * kWordsAtOnce) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step * kWordsAtOnce;
    IntVec weights[kTileVectors * kWordsAtOnce];
    unrolled<kTileVectors * kWordsAtOnce>([&](int i) CAMEO_INLINED {
      weights[i] = load_words(b + i % kWordsAtOnce * kPanelWidth + i / kWordsAtOnce * kLanes);
    });
    unrolled<kRows>([&](int row) CAMEO_INLINED {
      IntVec terms[kWordsAtOnce];
      unrolled<kWordsAtOnce>([&](int i) CAMEO_INLINED { terms[i] = splat_word(a + row * pitch + 4 * i); });
      unrolled<kTileVectors>([&](int v) CAMEO_INLINED {
        IntVec& sum = sums[row * kTileVectors + v];
        sum = add_dot_products<kWordsAtOnce>(sum, weights + v * kWordsAtOnce, terms);
      });
    });
  }
  unrolled<kRows * kTileVectors>([&](int i) CAMEO_INLINED { hn::Store(sums[i], kInts, results + i * kLanes); });
}

void add_outliers(std::span<const ByteRows::Outlier> outliers, const uint32_t* panel, int32_t* sums) {
  for (const ByteRows::Outlier& outlier : outliers) {
    const IntVec terms[] = {splat_word(outlier.eighths), splat_word(outlier.eighths + 1)};
    const uint32_t* b = panel + int64_t{outlier.word} * kPanelWidth;
    int32_t* row = sums + outlier.row * kPanelWidth;
    unrolled<kTileVectors>([&](int v) CAMEO_INLINED {
      const IntVec weights[] = {load_words(b + v * kLanes), load_words(b + kPanelWidth + v * kLanes)};
      const IntVec eighth = add_dot_products<2>(hn::Zero(kInts), weights, terms);
      hn::Store(load_words(row + v * kLanes) + hn::ShiftLeft<3>(eighth), kInts, row + v * kLanes);
    });
  }
}

// Returns whether any scale has so few bits, as a power of two has, that its products with integers are exact. Results
// then fall on exact ties between two levels, and only a true division by the output's scale rounds those as the graph
// does. With other scales no result is exact, and multiplying by the quotient of the scales serves as well.
HWY_INLINE bool is_any_round(Vec scales) {
  return !hn::AllFalse(kInts, hn::Eq(hn::BitCast(kInts, scales) & hn::Set(kInts, 0xFFF), hn::Zero(kInts)));
}

// For each vector of columns, calls f(scale, bias, count, for_each_row). That in turn calls its argument with each
// row's exact sums, and their place among the results.
template <typename F>
HWY_INLINE void for_each_column(const ByteRows& rows, const IntegerTile& tile, const int32_t* sums, F f) {
  const int64_t height = rows.count, pitch = tile.out_pitch;
  for_each_vector(tile.columns, [&](int64_t at, int64_t count) CAMEO_INLINED {
    const IntVec offset = hn::Set(kInts, rows.zero) * load_words(tile.column_sums + at);
    const IntVec b_zeros = load_words(tile.b_zeros + at);
    const Vec scale = tile.scale_step == 0 ? splat(*tile.scale) : load(tile.scale + at, count);
    const Vec bias = tile.bias_step == 0 ? splat(*tile.bias) : load(tile.bias + at, count);
    f(scale, bias, count, [&](auto write) CAMEO_INLINED {
      for (int64_t row = 0; row < height; ++row) {
        write(load_words(sums + row * kPanelWidth + at) - offset - hn::Set(kInts, rows.sums[row]) * b_zeros,
              row * pitch + at);
      }
    });
  });
}

void store_as_bytes(const ByteRows& rows, const IntegerTile& tile, const int32_t* sums) {
  const Levels levels(tile.quantization);
  const Vec y_scale = splat(tile.quantization.scale);
  auto* const out = static_cast<uint8_t*>(tile.out);
  for_each_column(rows, tile, sums, [&](Vec scale, Vec bias, int64_t count, auto for_each_row) CAMEO_INLINED {
    if (is_any_round(scale)) {
      return for_each_row([&](IntVec sum, int64_t place) CAMEO_INLINED {
        levels.write((hn::ConvertTo(kFloats, sum) * scale + bias) / y_scale, out + place, count);
      });
    }
    const Vec factor = scale / y_scale, shift = bias / y_scale;
    for_each_row([&](IntVec sum, int64_t place) CAMEO_INLINED {
      levels.write(hn::MulAdd(hn::ConvertTo(kFloats, sum), factor, shift), out + place, count);
    });
  });
}

void store_tile(const ByteRows& rows, const IntegerTile& tile, const int32_t* sums) {
  if (tile.result == IntegerTile::Result::kBytes) return store_as_bytes(rows, tile, sums);
  const bool scales = tile.result == IntegerTile::Result::kFloats;
  auto* const out = static_cast<float*>(tile.out);
  for_each_column(rows, tile, sums, [&](Vec scale, Vec bias, int64_t count, auto for_each_row) CAMEO_INLINED {
    for_each_row([&](IntVec sum, int64_t place) CAMEO_INLINED {
      store(scales ? hn::ConvertTo(kFloats, sum) * scale + bias : hn::BitCast(kFloats, sum), out + place, count);
    });
  });
}

void multiply(const ByteRows& rows, const IntegerTile& tile) {
  static constexpr auto kByRows = []<int... kLess>(std::integer_sequence<int, kLess...>) {
    return std::array{multiply_rows<kLess + 1>...};
  }(std::make_integer_sequence<int, kIntegerTileRows>());
  constexpr int64_t kWordRowBytes = kPanelWidth * sizeof(uint32_t);

  // The tiles have nearly equal heights, since a very short one would wait for its weights.
  const auto count = static_cast<int>(rows.count), tiles = (count + kIntegerTileRows - 1) / kIntegerTileRows;
  const int height = count / tiles, taller = count % tiles;
  const int64_t ahead_step = std::min(kCacheLine / kWordsAtOnce, (kWordRowBytes + tiles - 1) / tiles);
  const char* ahead = reinterpret_cast<const char*>(tile.b + tile.words * kPanelWidth);
  HWY_ALIGN int32_t sums[kMaxByteRows * kPanelWidth];
  for (int i = 0, done = 0; i < tiles; done += height + (i++ < taller), ahead += ahead_step * tile.words) {
    kByRows[height + (i < taller) - 1](rows.data + done * rows.pitch, rows.pitch, tile, ahead, ahead_step,
                                       sums + done * kPanelWidth);
  }
  add_outliers({rows.outliers, static_cast<size_t>(rows.outlier_count)}, tile.b, sums);
  store_tile(rows, tile, sums);
}

// Weights are prefetched a page ahead, since the hardware prefetcher stops at the end of each page.
constexpr int kWordsAhead = 1024;

// A weight is (level - zero) * scale. One instruction gives that as level * scale - zero * scale, but only if zero *
// scale is exact. `kMiddle` says that it is, because the zero point is the usual one in the middle of the levels.
template <int kRows, bool kMiddle>
void multiply_float_rows(const BlockTile& tile) {
  Vec sums[kRows * kTileVectors];
  unrolled<kRows * kTileVectors>([&](int i) CAMEO_INLINED { sums[i] = splat(0); });

  const IntVec mask = hn::Set(kInts, (1 << tile.bits) - 1), bits = hn::Set(kInts, tile.bits);
  const int64_t per_word = 32 / tile.bits;
  const uint32_t* weights = tile.weights;
  for (int64_t k = 0, parameters = 0; k < tile.depth; parameters += kPanelWidth) {
    Vec scales[kTileVectors], offsets[kTileVectors];
    unrolled<kTileVectors>([&](int v) CAMEO_INLINED {
      __builtin_prefetch(tile.scales + parameters + v * kLanes + kWordsAhead);
      scales[v] = load(tile.scales + parameters + v * kLanes);
      offsets[v] = tile.zeros ? load(tile.zeros + parameters + v * kLanes) : splat(tile.zero);
      if constexpr (kMiddle) offsets[v] = offsets[v] * scales[v];
    });
    for (const int64_t block_end = std::min(tile.depth, k + tile.block_size); k < block_end; weights += kPanelWidth) {
      IntVec words[kTileVectors];
      unrolled<kTileVectors>([&](int v) CAMEO_INLINED {
        __builtin_prefetch(weights + v * kLanes + kWordsAhead);
        words[v] = load_words(weights + v * kLanes);
      });
      for (const int64_t word_end = std::min(block_end, k + per_word); k < word_end; ++k) {
        unrolled<kTileVectors>([&](int v) CAMEO_INLINED {
          const Vec level = hn::ConvertTo(kFloats, words[v] & mask);
          const Vec weight = kMiddle ? hn::MulSub(level, scales[v], offsets[v]) : (level - offsets[v]) * scales[v];
          words[v] = words[v] >> bits;
          unrolled<kRows>([&](int row) CAMEO_INLINED {
            sums[row * kTileVectors + v] =
                hn::MulAdd(splat(static_cast<const float*>(tile.a[row])[k]), weight, sums[row * kTileVectors + v]);
          });
        });
      }
    }
  }

  unrolled<kRows * kTileVectors>([&](int i) CAMEO_INLINED {
    const int64_t at = i % kTileVectors * kLanes;
    if (at < tile.columns) store(sums[i], tile.out[i / kTileVectors] + tile.column + at, tile.columns - at);
  });
}

void multiply_floats(const BlockTile& tile) {
  static constexpr void (*kByRows[2][kFloatTileRows])(const BlockTile&) = {
      {multiply_float_rows<1, false>, multiply_float_rows<2, false>, multiply_float_rows<3, false>,
       multiply_float_rows<4, false>},
      {multiply_float_rows<1, true>, multiply_float_rows<2, true>, multiply_float_rows<3, true>,
       multiply_float_rows<4, true>}};
  kByRows[!tile.zeros && tile.zero == static_cast<float>(1 << (tile.bits - 1))][tile.rows - 1](tile);
}

void round(const float* x, int64_t length, int weight_bits, RoundedRun* run) {
  constexpr int kTerms = RoundedRun::kTerms;
  constexpr float kLevels = 127;
  for (int64_t first = 0; first < length; first += kTerms, ++run) {
    const auto values = [&](int at) CAMEO_INLINED {
      return first + at < length ? load(x + first + at, length - first - at) : splat(0);
    };
    Vec largest = splat(std::numeric_limits<float>::min() * kLevels), sums = splat(0);
    for (int at = 0; at < kTerms; at += kLanes) largest = hn::Max(largest, hn::Abs(values(at)));
    const Vec scale = hn::MaxOfLanes(kFloats, largest) / splat(kLevels), factor = splat(1) / scale;

    int32_t rounded[kTerms];
    for (int at = 0; at < kTerms; at += kLanes) {
      const Vec level = values(at) * factor + splat(kRounder);
      sums = sums + (level - splat(kRounder));  // This sum passes on any NaN.
      hn::StoreU(hn::BitCast(kInts, level), kInts, rounded + at);
    }
    for (int i = 0; i < kTerms / 2; ++i) {
      run->terms[weight_bits == 8 ? 2 * i : i] = static_cast<int8_t>(rounded[2 * i]);
      run->terms[weight_bits == 8 ? 2 * i + 1 : kTerms / 2 + i] = static_cast<int8_t>(rounded[2 * i + 1]);
    }
    run->scale = hn::GetLane(scale);
    run->sum = sum_of(sums);
  }
}

template <int kBits>
void multiply_rounded_rows(const BlockTile& tile) {
  constexpr int kQuads = RoundedRun::kTerms / 4, kStoredWords = kQuads * kBits / 8;
  // A narrow sum has room for a run's products with four bits of each weight, so whole bytes go in two halves.
  constexpr bool kSplits = kBits == 4 || CAMEO_NARROW_SUMS;
  const int rows = tile.rows;
  Vec sums[kRoundedTileRows * kTileVectors];
  for (int i = 0; i < rows * kTileVectors; ++i) sums[i] = splat(0);

  const uint32_t* stored = tile.weights;
  for (int64_t run = 0, k = 0, block_end = tile.block_size, parameters = 0; k < tile.depth; ++run) {
    __builtin_prefetch(tile.scales + parameters + kWordsAhead);
    for (int v = 0; v < kTileVectors; ++v) {
      IntVec weights[2 * kStoredWords];
      unrolled<kStoredWords>([&](int i) CAMEO_INLINED {
        __builtin_prefetch(stored + (v * kStoredWords + i) * kLanes + kWordsAhead);
        weights[i] = load_words(stored + i * kPanelWidth + v * kLanes);
        if constexpr (kSplits) {
          weights[kStoredWords + i] = hn::ShiftRight<4>(weights[i]) & hn::Set(kInts, 0x0F0F0F0F);
          weights[i] = weights[i] & hn::Set(kInts, 0x0F0F0F0F);
        }
      });
      const Vec scales = load(tile.scales + parameters + v * kLanes);
      const Vec zeros = tile.zeros ? load(tile.zeros + parameters + v * kLanes) : splat(tile.zero);

      for (int row = 0; row < rows; ++row) {
        const RoundedRun& a = static_cast<const RoundedRun*>(tile.a[row])[run];
        IntVec terms[kQuads], dot = hn::Zero(kInts);
        unrolled<kQuads>([&](int i) CAMEO_INLINED { terms[i] = splat_word(a.terms + 4 * i); });
        if constexpr (kBits == 8 && kSplits) {
          dot = hn::ShiftLeft<4>(add_dot_products<kQuads>(dot, weights + kQuads, terms));
        }
        dot = add_dot_products<kQuads>(dot, weights, terms);
        // The zero point comes out before any scale, while the difference is still exact.
        const Vec centered = hn::NegMulAdd(zeros, splat(a.sum), hn::ConvertTo(kFloats, dot));
        sums[row * kTileVectors + v] = hn::MulAdd(centered * splat(a.scale), scales, sums[row * kTileVectors + v]);
      }
    }
    stored += kStoredWords * kPanelWidth;
    k += RoundedRun::kTerms;
    if (k < block_end) continue;
    block_end += tile.block_size;
    parameters += kPanelWidth;
  }

  for (int i = 0; i < rows * kTileVectors; ++i) {
    const int64_t at = i % kTileVectors * kLanes;
    if (at < tile.columns) store(sums[i], tile.out[i / kTileVectors] + tile.column + at, tile.columns - at);
  }
}

void multiply_rounded(const BlockTile& tile) {
  tile.bits == 8 ? multiply_rounded_rows<8>(tile) : multiply_rounded_rows<4>(tile);
}

void quantize(const float* x, uint8_t* y, int64_t length, Quantization to) {
  const Levels levels(to);
  for_each_vector(length, [&](int64_t at, int64_t count) CAMEO_INLINED {
    const Vec level = load(x + at, count) / splat(to.scale);
    levels.write(hn::IfThenElse(hn::IsNaN(level), splat(static_cast<float>(-to.zero)), level), y + at, count);
  });
}

void dequantize(const uint8_t* x, float* y, int64_t length, Quantization from) {
  const Levels levels(from);
  for_each_vector(length, [&](int64_t at, int64_t count)
                              CAMEO_INLINED { store(levels.read(x + at, count) * splat(from.scale), y + at, count); });
}

void add(const uint8_t* a, Quantization of_a, const uint8_t* b, Quantization of_b, uint8_t* y, Quantization to,
         int64_t length) {
  const Levels left(of_a), right(of_b), sum(to);
  const bool divides = is_any_round(splat(of_a.scale)) || is_any_round(splat(of_b.scale));
  const float divisor = divides ? 1 : to.scale;
  const Vec a_scale = splat(of_a.scale / divisor), b_scale = splat(of_b.scale / divisor);
  for_each_vector(length, [&](int64_t at, int64_t count) CAMEO_INLINED {
    const Vec first = left.read(a + at, count), second = right.read(b + at, count) * b_scale;
    sum.write(divides ? (first * a_scale + second) / splat(to.scale) : hn::MulAdd(first, a_scale, second), y + at,
              count);
  });
}

void cover(const float* x, int64_t length, float& low, float& high) {
  Vec lows = splat(low), highs = splat(high);
  auto nans = hn::IsNaN(lows);
  for_each_vector(length, [&](int64_t at, int64_t count) CAMEO_INLINED {
    const Vec values = padded(load(x + at, count), count, splat(*x));
    lows = hn::Min(lows, values);
    highs = hn::Max(highs, values);
    nans = hn::Or(nans, hn::IsNaN(values));
  });
  low = hn::GetLane(hn::MinOfLanes(kFloats, lows));
  high = hn::GetLane(hn::MaxOfLanes(kFloats, highs));
  if (!hn::AllFalse(kFloats, nans)) low = high = std::numeric_limits<float>::quiet_NaN();
}

}  // namespace

const IntegerKernels* kernels_for_integers() {
  static constexpr IntegerKernels kKernels{HWY_TARGET == HWY_AVX3_DL ? "VNNI" : "16-bit",
                                           kPanelWidth,
                                           center,
                                           multiply,
                                           multiply_floats,
                                           round,
                                           multiply_rounded,
                                           quantize,
                                           dequantize,
                                           add,
                                           cover};
  return &kKernels;
}

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(kernels_for_integers);

const IntegerKernels& integer_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_for_integers)(); }

}  // namespace cameo::cpu
#endif

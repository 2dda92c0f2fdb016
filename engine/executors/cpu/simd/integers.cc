#include "engine/executors/cpu/simd/integers.h"

#include <algorithm>
#include <array>

#define HWY_WANT_AVX3_DL  // for VNNI, which only these kernels gain from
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
constexpr int kVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kPanelWidth = kVectors * kLanes;

HWY_INLINE IntVec load_words(const void* from) { return hn::LoadU(kInts, static_cast<const int32_t*>(from)); }

// In each lane, adds the products of a's four unsigned bytes and b's four signed ones.
HWY_INLINE IntVec add_dot_product(IntVec sum, IntVec a, IntVec b) {
#if HWY_TARGET == HWY_AVX3_DL
  // Highway 1.0.3 detects VNNI for this target, but does not allow its intrinsics.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#elif HWY_TARGET == HWY_SCALAR
  for (int shift = 0; shift < 32; shift += 8) {
    sum = sum + hn::Set(kInts, static_cast<uint8_t>(a.raw >> shift) * static_cast<int8_t>(b.raw >> shift));
  }
  return sum;
#else
  // In 16 bits, the even bytes and then the odd ones. Multiplying bytes directly would be quicker, but saturates.
  const hn::Repartition<int16_t, Floats> halves;
  const auto x = hn::BitCast(halves, a), y = hn::BitCast(halves, b), low_byte = hn::Set(halves, 0xFF);
  IntVec spare = hn::Zero(kInts);
  IntVec dot = hn::ReorderWidenMulAccumulate(kInts, x & low_byte, hn::ShiftRight<8>(hn::ShiftLeft<8>(y)),
                                             hn::Zero(kInts), spare);
  dot = hn::ReorderWidenMulAccumulate(kInts, hn::ShiftRight<8>(x) & low_byte, hn::ShiftRight<8>(y), dot, spare);
  return sum + hn::RearrangeToOddPlusEven(dot, spare);
#endif
}

// Between floats and the bytes that stand for them, rounding as the ops Quantize and Dequantize do.
class Coder {
 public:
  explicit Coder(Quantization how)
      : scale_(splat(how.scale)),
        zero_(splat(static_cast<float>(how.zero))),
        lowest_(splat(how.is_signed ? -128 : 0)),
        sign_(hn::Set(kInts, how.is_signed ? 128 : 0)) {}

  HWY_INLINE Vec decode(const uint8_t* from, int64_t count) const {
    uint8_t tail[kLanes] = {};
    if (count < kLanes) from = static_cast<uint8_t*>(std::memcpy(tail, from, count));
    const IntVec values = (hn::PromoteTo(kInts, hn::LoadU(kBytes, from)) ^ sign_) - sign_;
    return (hn::ConvertTo(kFloats, values) - zero_) * scale_;
  }

  HWY_INLINE void encode(Vec x, uint8_t* to, int64_t count) const {
    const Vec level = hn::Round(x / scale_) + zero_;
    const Vec clamped = hn::IfThenZeroElse(hn::IsNaN(level), hn::Min(hn::Max(level, lowest_), lowest_ + splat(255)));
    const auto bytes = hn::TruncateTo(kBytes, hn::BitCast(kWords, clamped + splat(kRounder)));
    if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kBytes, to);
    uint8_t tail[kLanes];
    hn::StoreU(bytes, kBytes, tail);
    std::memcpy(to, tail, count);
  }

 private:
  Vec scale_, zero_, lowest_;
  IntVec sign_;
};

void finish_tile(const IntegerTile tile, const int32_t* sums) {
  const Coder coder(tile.quantization);
  const auto parameter = [](const float* values, int step, int64_t at, int64_t count)
                             CAMEO_INLINED { return step == 0 ? splat(*values) : load(values + at, count); };
  for_each_vector(tile.columns, [&](int64_t at, int64_t count) CAMEO_INLINED {
    const IntVec offset = hn::Set(kInts, tile.a_zero) * load_words(tile.column_sums + at);
    const Vec scale = parameter(tile.scale, tile.scale_step, at, count),
              bias = parameter(tile.bias, tile.bias_step, at, count);
    for (int64_t row = 0, place = at; row < tile.rows; ++row, place += tile.out_pitch) {
      IntVec sum = load_words(sums + row * kPanelWidth + at) - offset;
      if (tile.row_sums) sum = sum - hn::Set(kInts, tile.row_sums[row]) * load_words(tile.b_zeros + at);
      const Vec real = hn::ConvertTo(kFloats, sum) * scale + bias;
      if (tile.result == IntegerTile::Result::kBytes) {
        coder.encode(real, static_cast<uint8_t*>(tile.out) + place, count);
      } else {
        store(tile.result == IntegerTile::Result::kSums ? hn::BitCast(kFloats, sum) : real,
              static_cast<float*>(tile.out) + place, count);
      }
    }
  });
}

template <int kRows>
void multiply_tile(const IntegerTile& tile) {
  IntVec sums[kRows * kVectors];
  unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED { sums[i] = hn::Zero(kInts); });

  const uint32_t* b = tile.b;
  const char* ahead = tile.ahead;
  const int64_t pitch = 4 * tile.words, ahead_step = tile.ahead_step;
  for (const uint8_t *a = tile.a, *end = a + pitch; a < end; a += 4, b += kPanelWidth, ahead += ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    IntVec weights[kVectors];
    unrolled<kVectors>([&](int v) CAMEO_INLINED { weights[v] = load_words(b + v * kLanes); });
    unrolled<kRows>([&](int row) CAMEO_INLINED {
      int32_t terms = 0;
      std::memcpy(&terms, a + row * pitch, sizeof terms);
      unrolled<kVectors>([&](int v) CAMEO_INLINED {
        sums[row * kVectors + v] = add_dot_product(sums[row * kVectors + v], hn::Set(kInts, terms), weights[v]);
      });
    });
  }

  HWY_ALIGN int32_t results[kRows * kPanelWidth];
  unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED { hn::Store(sums[i], kInts, results + i * kLanes); });
  finish_tile(tile, results);
}

void multiply(const IntegerTile& tile) {
  static constexpr std::array<void (*)(const IntegerTile&), kIntegerTileRows> kByRows = {
      multiply_tile<1>, multiply_tile<2>, multiply_tile<3>, multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};
  kByRows[tile.rows - 1](tile);
}

template <int kRows>
void multiply_block_tile(const BlockTile& tile) {
  // A page ahead, since the processor's own prefetcher stops at the end of each.
  constexpr int kWordsAhead = 1024;
  Vec sums[kRows * kVectors];
  unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED { sums[i] = splat(0); });

  const IntVec mask = hn::Set(kInts, (1 << tile.bits) - 1), bits = hn::Set(kInts, tile.bits);
  const int64_t per_word = 32 / tile.bits;
  const uint32_t* weights = tile.weights;
  for (int64_t k = 0, parameters = 0; k < tile.depth; parameters += kPanelWidth) {
    Vec scales[kVectors], offsets[kVectors];
    unrolled<kVectors>([&](int v) CAMEO_INLINED {
      __builtin_prefetch(tile.scales + parameters + v * kLanes + kWordsAhead);
      scales[v] = load(tile.scales + parameters + v * kLanes);
      offsets[v] = scales[v] * (tile.zeros ? load(tile.zeros + parameters + v * kLanes) : splat(tile.zero));
    });
    for (const int64_t block_end = std::min(tile.depth, k + tile.block_size); k < block_end; weights += kPanelWidth) {
      IntVec words[kVectors];
      unrolled<kVectors>([&](int v) CAMEO_INLINED {
        __builtin_prefetch(weights + v * kLanes + kWordsAhead);
        words[v] = load_words(weights + v * kLanes);
      });
      for (const int64_t word_end = std::min(block_end, k + per_word); k < word_end; ++k) {
        unrolled<kVectors>([&](int v) CAMEO_INLINED {
          const Vec weight = hn::MulSub(hn::ConvertTo(kFloats, words[v] & mask), scales[v], offsets[v]);
          words[v] = words[v] >> bits;
          unrolled<kRows>([&](int row) CAMEO_INLINED {
            sums[row * kVectors + v] = hn::MulAdd(splat(tile.a[row][k]), weight, sums[row * kVectors + v]);
          });
        });
      }
    }
  }

  unrolled<kRows * kVectors>([&](int i) CAMEO_INLINED {
    const int64_t at = i % kVectors * kLanes;
    if (at < tile.columns) store(sums[i], tile.out[i / kVectors] + tile.column + at, tile.columns - at);
  });
}

void multiply_blocks(const BlockTile& tile) {
  static constexpr std::array<void (*)(const BlockTile&), kBlockTileRows> kByRows = {
      multiply_block_tile<1>, multiply_block_tile<2>, multiply_block_tile<3>, multiply_block_tile<4>};
  kByRows[tile.rows - 1](tile);
}

void quantize(const float* x, uint8_t* y, int64_t length, Quantization to) {
  const Coder coder(to);
  for_each_vector(length,
                  [&](int64_t at, int64_t count) CAMEO_INLINED { coder.encode(load(x + at, count), y + at, count); });
}

void dequantize(const uint8_t* x, float* y, int64_t length, Quantization from) {
  const Coder coder(from);
  for_each_vector(length,
                  [&](int64_t at, int64_t count) CAMEO_INLINED { store(coder.decode(x + at, count), y + at, count); });
}

void add(const uint8_t* a, Quantization of_a, const uint8_t* b, Quantization of_b, uint8_t* y, Quantization to,
         int64_t length) {
  const Coder left(of_a), right(of_b), sum(to);
  for_each_vector(length, [&](int64_t at, int64_t count) CAMEO_INLINED {
    sum.encode(left.decode(a + at, count) + right.decode(b + at, count), y + at, count);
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
                                           multiply,
                                           multiply_blocks,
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

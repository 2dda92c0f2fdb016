#include "engine/executors/cpu/simd/winograd.h"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These a and b, whose product is 1, round less than the
// textbook's 1 and 2. The next two transforms are of one axis: each reads in(i), and calls out(i, value).
constexpr float kB = std::numbers::sqrt2_v<float>, kA = kB / 2;

template <typename In, typename Out>
HWY_INLINE void pixels_to_points(In in, Out out) {
  const Vec x0 = in(0), x1 = in(1), x2 = in(2), x3 = in(3), x4 = in(4), x5 = in(5);
  const auto at_pair = [&](int first, float point, float other_square) CAMEO_INLINED {
    const Vec even = hn::NegMulAdd(x2, splat(other_square), x4), odd = hn::NegMulAdd(x1, splat(other_square), x3);
    out(first, hn::MulAdd(odd, splat(point), even));
    out(first + 1, hn::NegMulAdd(odd, splat(point), even));
  };
  out(0, hn::NegMulAdd(x2, splat(2.5f), x0 + x4));
  at_pair(1, kA, 2);
  at_pair(3, kB, 0.5f);
  out(5, hn::NegMulAdd(x3, splat(2.5f), x1 + x5));
}

template <typename In, typename Out>
HWY_INLINE void points_to_results(In in, Out out) {
  // These are the divisors of Lagrange's formula. They are applied last, where they cost least.
  constexpr float kForA = 1 / -1.5f, kForB = 1 / 6.0f;
  const Vec even_a = (in(1) + in(2)) * splat(kForA), odd_a = (in(1) - in(2)) * splat(kForA * kA);
  const Vec even_b = in(3) + in(4), odd_b = in(3) - in(4);
  out(0, hn::MulAdd(even_b, splat(kForB), in(0) + even_a));
  out(1, hn::MulAdd(odd_b, splat(kForB * kB), odd_a));
  out(2, hn::MulAdd(even_b, splat(kForB * 2), even_a * splat(0.5f)));
  out(3, hn::MulAdd(odd_b, splat(kForB * 2 * kB), hn::MulAdd(odd_a, splat(0.5f), in(5))));
}

// Applies a transform from kFrom values to kTo down the columns of a square, and then along its rows.
template <int kFrom, int kTo, typename Transform, typename In, typename Out>
HWY_INLINE void on_both_axes(Transform transform, In in, Out out) {
  Vec between[kTo][kFrom];
  unrolled<kFrom>([&](int x) CAMEO_INLINED {
    transform([&](int y) CAMEO_INLINED { return in(y * kFrom + x); },
              [&](int y, Vec value) CAMEO_INLINED { between[y][x] = value; });
  });
  unrolled<kTo>([&](int y) CAMEO_INLINED {
    transform([&](int x) CAMEO_INLINED { return between[y][x]; },
              [&](int x, Vec value) CAMEO_INLINED { out(y * kTo + x, value); });
  });
}

bool survey_weights(const float* taps, int64_t channels, int64_t pitch, float* gains) {
  constexpr float kMostZeros = 1.0f / 8, kFinestRoundStep = 1.0f / 256;
  bool looks_trained = true;
  for (int64_t column = 0; column < pitch; column += kLanes) {
    Vec lowest = splat(0), highest = splat(0), zeros = splat(0), remainder = splat(0);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Vec squares = splat(0);
      for (int tap = 0; tap < 9; ++tap) {
        const Vec weight = load(taps + (tap * channels + channel) * pitch + column);
        const Vec steps = weight * splat(1 / kFinestRoundStep);
        lowest = hn::Min(lowest, weight);
        highest = hn::Max(highest, weight);
        zeros = zeros + hn::IfThenElseZero(hn::Eq(weight, splat(0)), splat(1));
        remainder = hn::Max(remainder, hn::Abs(steps - hn::Round(steps)));
        squares = hn::MulAdd(weight, weight, squares);
      }
      gains[channel] += sum_of(squares);
    }
    const auto has_both_signs = hn::And(hn::Lt(lowest, splat(0)), hn::Gt(highest, splat(0)));
    const auto is_dense = hn::Le(zeros, splat(kMostZeros * 9 * static_cast<float>(channels)));
    const auto is_trained = hn::And(hn::And(has_both_signs, is_dense), hn::Gt(remainder, splat(0)));
    looks_trained &= hn::AllTrue(kFloats, hn::Or(is_trained, hn::Eq(lowest, highest)));
  }
  return looks_trained;
}

bool is_uniform(const PatchPixels& pixels, int64_t channels, const float* gains) {
  // If all pixels are alike, each has 1/36 of the energy. This limit lets a patch's rounding errors be about 8 times as
  // large as in that case.
  constexpr float kLeastShare = 1.0f / 2048;
  // If two values use their last four bits, a direct sum would not be exact either.
  constexpr int kLastBits = 0xF;
  constexpr size_t kLeastLongValues = 2;

  constexpr int kMiddle = std::extent_v<decltype(pixels.middle)>;
  Vec whole = splat(0), middle[kMiddle];
  size_t long_values[kMiddle] = {};
  unrolled<kMiddle>([&](int i) CAMEO_INLINED { middle[i] = splat(0); });
  for_each_vector(channels, [&](int64_t at, int64_t n) CAMEO_INLINED {
    const Vec gain = load(gains + at, n);
    unrolled<kPatchSide>([&](int y) CAMEO_INLINED {
      Vec row = splat(0);
      unrolled<kPatchSide>([&](int x) CAMEO_INLINED {
        const Vec value = load(pixels.all[y * kPatchSide + x] + at, n);
        row = hn::MulAdd(value, value, row);
      });
      whole = hn::MulAdd(row, gain, whole);
    });
    unrolled<kMiddle>([&](int i) CAMEO_INLINED {
      const Vec value = load(pixels.middle[i] + at, n);
      middle[i] = hn::MulAdd(value * gain, value, middle[i]);
      const auto last_bits = hn::BitCast(kInts, value) & hn::Set(kInts, kLastBits);
      long_values[i] += hn::CountTrue(kInts, hn::Gt(last_bits, hn::Zero(kInts)));
    });
  });
  const float least = sum_of(whole) * kLeastShare;
  bool uniform = true;
  unrolled<kMiddle>([&](int i)
                        CAMEO_INLINED { uniform &= sum_of(middle[i]) > least && long_values[i] >= kLeastLongValues; });
  return uniform;
}

void transform_weights(const float* taps, int64_t count, int row, float* points, int64_t pitch) {
  constexpr float kPowers[kPatchSide][3] = {{1, 0, 0},  {1, kA, 0.5f}, {1, -kA, 0.5f},
                                            {1, kB, 2}, {1, -kB, 2},   {0, 0, 1}};
  const Vec top = splat(kPowers[row][0]), middle = splat(kPowers[row][1]), bottom = splat(kPowers[row][2]);
  for (int64_t i = 0; i < count; i += kLanes, taps += kLanes, points += kLanes) {
    const auto down = [&](int x) CAMEO_INLINED {
      return hn::MulAdd(load(taps + (6 + x) * count), bottom,
                        hn::MulAdd(load(taps + (3 + x) * count), middle, load(taps + x * count) * top));
    };
    const Vec w0 = down(0), w1 = down(1), w2 = down(2);
    const Vec even_a = hn::MulAdd(w2, splat(0.5f), w0), even_b = hn::MulAdd(w2, splat(2), w0);
    store(w0, points);
    store(hn::MulAdd(w1, splat(kA), even_a), points + pitch);
    store(hn::NegMulAdd(w1, splat(kA), even_a), points + 2 * pitch);
    store(hn::MulAdd(w1, splat(kB), even_b), points + 3 * pitch);
    store(hn::NegMulAdd(w1, splat(kB), even_b), points + 4 * pitch);
    store(w2, points + 5 * pitch);
  }
}

void transform_patch(const float* const* pixels, int64_t channels, float* points, int64_t pitch) {
  for_each_vector(channels, [&](int64_t i, int64_t n) CAMEO_INLINED {
    float* to = points + i;
    on_both_axes<kPatchSide, kPatchSide>([](auto in, auto out) CAMEO_INLINED { pixels_to_points(in, out); },
                                         [&](int pixel) CAMEO_INLINED { return load(pixels[pixel] + i, n); },
                                         [&](int point, Vec value) CAMEO_INLINED { store(value, to + point * pitch); });
  });
}

void store_patch(const float* points, int64_t pitch, const PatchResults& results, const EpilogueArgs& shared_epilogue,
                 int64_t column, int64_t columns) {
  constexpr int kResults = kPatchStep * kPatchStep;
  const EpilogueArgs epilogue = shared_epilogue;  // A copy cannot alias the stores.
  for (int64_t i = 0; i < columns; i += kLanes) {
    Vec sums[kResults];
    on_both_axes<kPatchSide, kPatchStep>([](auto in, auto out) CAMEO_INLINED { points_to_results(in, out); },
                                         [&](int point) CAMEO_INLINED { return load(points + point * pitch + i); },
                                         [&](int pixel, Vec value) CAMEO_INLINED { sums[pixel] = value; });
    const RegisterEpilogue first_part(epilogue, column + i, columns - i);
    for (int pixel = 0; pixel < kResults; ++pixel) {
      if (results.out[pixel]) first_part.apply(sums[pixel], results.residual[pixel], results.out[pixel]);
    }
  }
  epilogue_of_rows(results.out, results.residual, kResults, epilogue, column, columns);
}

}  // namespace

const WinogradKernels* kernels_for_winograd() {
  static constexpr WinogradKernels kKernels{survey_weights, is_uniform, transform_weights, transform_patch,
                                            store_patch};
  return &kKernels;
}

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(kernels_for_winograd);

const WinogradKernels& winograd_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_for_winograd)(); }

}  // namespace cameo::cpu
#endif

#include "engine/executors/cpu/simd/windows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

// Folds the windows of kPixels neighbouring results, which have the same taps on the image, a vector of channels at a
// time: sum = add(sum, pixel, tap, channel), and then finish(sum, position, channel, count) is stored.
template <int kPixels, typename Add, typename FinishSum>
HWY_INLINE void fold_windows(const WindowRow& row, int64_t position, Vec identity, Add add, FinishSum finish) {
  const Sweep y = row.images.y, x = row.images.x;
  const std::pair<int64_t, int64_t> down = y.taps(row.row), across = x.taps(position);
  const int64_t pitch = row.image_pitch, next_window = x.stride * pitch, out_pitch = row.out_pitch;
  const float* corner = row.image + (y.start(row.row) * x.size + x.start(position)) * pitch;
  float* out = row.out + position * out_pitch;
  for_each_vector(row.channels, [&](int64_t channel, int64_t n) CAMEO_INLINED {
    Vec sums[kPixels];
    unrolled<kPixels>([&](int i) CAMEO_INLINED { sums[i] = identity; });
    for (int64_t ky = down.first; ky < down.second; ++ky) {
      for (int64_t kx = across.first; kx < across.second; ++kx) {
        const float* pixel = corner + (ky * y.dilation * x.size + kx * x.dilation) * pitch + channel;
        unrolled<kPixels>([&](int i) CAMEO_INLINED {
          sums[i] = add(sums[i], load(pixel + i * next_window, n), ky * x.kernel + kx, channel);
        });
      }
    }
    unrolled<kPixels>([&](int i) CAMEO_INLINED {
      store(finish(sums[i], position + i, channel, n), out + i * out_pitch + channel, n);
    });
  });
}

template <typename Add, typename FinishSum>
HWY_INLINE void sweep_row(const WindowRow& row, Vec identity, Add add, FinishSum finish) {
  // Windows that lie wholly on the image go a few at a time, to share the loads of their weights.
  constexpr int kTogether = 4;
  const Sweep& x = row.images.x;
  for (int64_t position = 0; position < x.positions;) {
    const int64_t last = position + kTogether - 1;
    if (last < x.positions && x.start(position) >= 0 && x.taps(last).second == x.kernel) {
      fold_windows<kTogether>(row, position, identity, add, finish);
      position += kTogether;
    } else {
      fold_windows<1>(row, position++, identity, add, finish);
    }
  }
}

void depthwise(const WindowRow& shared_row, const float* weights, const Finish& shared_finish) {
  const WindowRow row = shared_row;  // copies cannot alias the stores
  const Finish finish = shared_finish;
  sweep_row(
      row, splat(0),
      [&](Vec sum, Vec pixel, int64_t tap, int64_t channel)
          CAMEO_INLINED { return hn::MulAdd(pixel, load(weights + tap * row.channels + channel), sum); },
      [&](Vec sum, int64_t position, int64_t channel, int64_t n)
          CAMEO_INLINED { return finish_sum(sum, finish, row.residual + position * row.residual_pitch, channel, n); });
  for (int64_t i = 0; finish.has_second_part() && i < row.images.x.positions; ++i) {
    float* out = row.out + i * row.out_pitch;
    const float* residual = row.residual + i * row.residual_pitch;
    finish_rows(&out, &residual, 1, finish, 0, row.channels);
  }
}

int64_t taps_counted(Sweep sweep, int64_t position, PoolFn fn) {
  if (fn == PoolFn::kPaddedMean) {
    sweep.size += sweep.pad_before + sweep.pad_after;
    sweep.pad_before = 0;
  }
  const auto [first, last] = sweep.taps(position);
  return std::max<int64_t>(0, last - first);
}

void pool(const WindowRow& shared_row, PoolFn fn) {
  const WindowRow row = shared_row;
  if (fn == PoolFn::kMax) {
    return sweep_row(
        row, splat(-kInfinity),
        [](Vec most, Vec pixel, int64_t, int64_t) CAMEO_INLINED { return max_or_nan(most, pixel); },
        [](Vec most, int64_t, int64_t, int64_t) CAMEO_INLINED { return most; });
  }
  const int64_t rows = taps_counted(row.images.y, row.row, fn);
  sweep_row(
      row, splat(0), [](Vec sum, Vec pixel, int64_t, int64_t) CAMEO_INLINED { return sum + pixel; },
      [&](Vec sum, int64_t position, int64_t, int64_t)
          CAMEO_INLINED { return sum / splat(static_cast<float>(rows * taps_counted(row.images.x, position, fn))); });
}

}  // namespace

const WindowKernels* kernels_for_windows() {
  static constexpr WindowKernels kKernels{depthwise, pool};
  return &kKernels;
}

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(kernels_for_windows);

const WindowKernels& window_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_for_windows)(); }

}  // namespace cameo::cpu
#endif

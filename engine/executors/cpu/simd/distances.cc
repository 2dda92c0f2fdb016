#include "engine/executors/cpu/simd/distances.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/distances.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

// Each vector covers `lanes` points.
template <int kVectors>
HWY_INLINE void measure_some(const float* x, int64_t features, const float* points, int64_t pitch, float* y,
                             int64_t lanes) {
  Vec sums[kVectors];
  unrolled<kVectors>([&](int v) CAMEO_INLINED { sums[v] = splat(0); });
  for (int64_t i = 0; i < features; ++i, points += pitch) {
    unrolled<kVectors>([&](int v) CAMEO_INLINED {
      const Vec difference = splat(x[i]) - load(points + v * kLanes, lanes);
      sums[v] = hn::MulAdd(difference, difference, sums[v]);
    });
  }
  unrolled<kVectors>([&](int v) CAMEO_INLINED { store(sums[v], y + v * kLanes, lanes); });
}

void measure_row(const float* x, int64_t features, const float* points, int64_t pitch, float* y, int64_t count) {
  constexpr int kAtOnce = 4;  // Several independent sums hide the latency of each addition.
  int64_t at = 0;
  for (; at + kAtOnce * kLanes <= count; at += kAtOnce * kLanes) {
    measure_some<kAtOnce>(x, features, points + at, pitch, y + at, kLanes);
  }
  for (; at < count; at += kLanes) measure_some<1>(x, features, points + at, pitch, y + at, count - at);
}

}  // namespace

MeasureRow measurer() { return measure_row; }

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(measurer);

MeasureRow row_measurer() { return HWY_DYNAMIC_DISPATCH(measurer)(); }

}  // namespace cameo::cpu
#endif

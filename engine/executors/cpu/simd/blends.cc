#include "engine/executors/cpu/simd/blends.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/executors/cpu/simd/blends.cc"
#include <hwy/foreach_target.h>

#include "engine/executors/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cameo::cpu::HWY_NAMESPACE {
namespace {

template <int kTaps>
HWY_INLINE void blend_some(const float* x, const PixelShare* taps, float factor, bool adds, float* y, int64_t length) {
  const float* rows[kTaps];
  Vec weights[kTaps];
  unrolled<kTaps>([&](int tap) CAMEO_INLINED {
    rows[tap] = x + taps[tap].pixel * length;
    weights[tap] = splat(static_cast<float>(taps[tap].weight) * factor);
  });
  for_each_vector(length, [&](int64_t at, int64_t count) CAMEO_INLINED {
    Vec sum = adds ? load(y + at, count) : splat(0);
    unrolled<kTaps>([&](int tap) CAMEO_INLINED { sum = hn::MulAdd(load(rows[tap] + at, count), weights[tap], sum); });
    store(sum, y + at, count);
  });
}

void blend_rows(const float* x, std::span<const PixelShare> taps, float factor, bool adds, float* y, int64_t length) {
  for (; taps.size() >= 4; taps = taps.subspan(4), adds = true) blend_some<4>(x, taps.data(), factor, adds, y, length);
  for (; taps.size() >= 2; taps = taps.subspan(2), adds = true) blend_some<2>(x, taps.data(), factor, adds, y, length);
  if (!taps.empty()) blend_some<1>(x, taps.data(), factor, adds, y, length);
}

}  // namespace

BlendRows blender() { return blend_rows; }

}  // namespace cameo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cameo::cpu {

HWY_EXPORT(blender);

BlendRows row_blender() { return HWY_DYNAMIC_DISPATCH(blender)(); }

}  // namespace cameo::cpu
#endif

#pragma once

#include <cstdint>
#include <span>

#include "ops/special/detection.h"

namespace cameo::cpu {

// `factor` times the weighted sum of the taps' rows of x, which are `length` long. It replaces y, or is added to it.
using BlendRows = void (*)(const float* x, std::span<const PixelShare> taps, float factor, bool adds, float* y,
                           int64_t length);

BlendRows row_blender();

}  // namespace cameo::cpu

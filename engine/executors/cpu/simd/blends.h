#pragma once

#include <cstdint>
#include <span>

#include "ops/media/detection.h"

namespace cameo::cpu {

// Computes `factor` times the weighted sum of the rows of x that the taps name. Rows are `length` long. The result
// replaces y, or is added to it if `adds` is set.
using BlendRows = void (*)(const float* x, std::span<const PixelShare> taps, float factor, bool adds, float* y,
                           int64_t length);

BlendRows row_blender();

}  // namespace cameo::cpu

#pragma once

#include <cstdint>

namespace cameo::cpu {

// Computes the squared distances from x to `count` points. Each point is a column, and the rows of features lie `pitch`
// apart.
using MeasureRow = void (*)(const float* x, int64_t features, const float* points, int64_t pitch, float* y,
                            int64_t count);

MeasureRow row_measurer();

}  // namespace cameo::cpu

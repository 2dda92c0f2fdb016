#pragma once

#include "cameo/tensor.h"
#include "tasks/pictures/preprocessing.h"

namespace cameo {

// Computes the window of a picture of uint8 [height, width, 1 or 3] or uint16 [height, width, 1]. It rounds where
// Pillow and OpenCV do, so as to give their bytes.
Tensor resampled(const Tensor& picture, const Placement& placement, Filter filter);

}  // namespace cameo

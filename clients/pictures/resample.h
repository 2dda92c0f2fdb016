#pragma once

#include "cameo/tensor.h"
#include "clients/pictures/preprocessing.h"

namespace cameo {

// Computes the window of a picture of uint8 or uint16 [height, width, channels]. It rounds where Pillow does, so with
// Pillow's filters the bytes are the same.
Tensor resampled(const Tensor& picture, const Placement& placement, Filter filter);

}  // namespace cameo

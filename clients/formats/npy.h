#pragma once

#include <string>
#include <string_view>

#include "cameo/tensor.h"

namespace cameo {

// NumPy's .npy format: versions 1 to 3, either byte order, C or Fortran order. Strings arrive as UTF-8.
Tensor parse_npy(std::string_view bytes);

// Types that NumPy lacks are widened: floats to float32, and integers to a byte.
std::string serialize_npy(const Tensor& tensor);

}  // namespace cameo

#pragma once

#include <string>
#include <string_view>

#include "cameo/tensor.h"

namespace cameo {

// Reads NumPy's .npy format, in versions 1 to 3, either byte order, and C or Fortran order. Strings become UTF-8.
Tensor parse_npy(std::string_view bytes);

// Types that NumPy lacks are widened: floats to float32, and integers to a byte.
std::string serialize_npy(const Tensor& tensor);

}  // namespace cameo

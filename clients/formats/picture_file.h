#pragma once

#include <string>

#include "cameo/tensor.h"

// These functions return the bytes of a file for pixels of uint8 [height, width, 3].
namespace cameo {

std::string encode_jpeg(const Tensor& pixels);
std::string encode_png(const Tensor& pixels);

}  // namespace cameo

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cameo/model_info.h"
#include "cameo/tensor.h"

namespace cameo {

// A pixel from 0 to 255 becomes (pixel / 255 - mean) / deviation, in each of red, green and blue.
struct Normalization {
  std::array<float, 3> mean;
  std::array<float, 3> deviation;
};

// The usual conventions, by name.
const std::map<std::string, Normalization>& normalizations();

bool is_picture(std::string_view extension);

// Turns the picture upright, and stretches and lays it out to fit the port. An open height or width is taken from
// `dimensions`, or else from the picture. Unless `normalization` says otherwise, floats are from 0 to 1 and integers
// from 0 to 255.
Tensor parse_picture(std::string_view file, const Port& port, const std::map<std::string, int64_t>& dimensions,
                     std::optional<Normalization> normalization);

}  // namespace cameo

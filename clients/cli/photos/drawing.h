#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::cli {

struct Mark {
  std::array<float, 4> box;  // These are the left, top, right and bottom edges.
  int64_t class_id;          // This chooses the colour.
  std::string caption;
};

// Returns the upright pixels of a photo's file, as uint8 [height, width, 3], with the marks drawn on them.
Tensor with_marks(std::string_view file, const std::vector<Mark>& marks);

}  // namespace cameo::cli

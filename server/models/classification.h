#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::server {

// The `count` highest scores, of each row or else of the whole, best first, as "score:index" or "score:index:label".
Tensor classify(const Tensor& scores, uint64_t count, bool by_row, const std::vector<std::string>& labels);

}  // namespace cameo::server

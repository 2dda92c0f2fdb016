#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::server {

// The `count` highest scores, of each row or else of the whole, best first, as "score:index" or "score:index:label".
// `labels` may be null. Throws unless they name all the scores that are ranked together, or those of the last axis.
Tensor classify(const Tensor& scores, uint64_t count, bool by_row, const std::vector<std::string>* labels);

// Whether there is one label for each class. Blank lines at the end of a file need not count.
bool labels_fit(const std::vector<std::string>& labels, int64_t classes);

}  // namespace cameo::server

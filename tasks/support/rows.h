#pragma once

#include <vector>

#include "cameo/tensor.h"

// These functions treat the first axis of a tensor as its rows.
namespace cameo {

// Joins tensors that differ only in their number of rows. Throws if they differ otherwise.
Tensor stacked(const std::vector<Tensor>& parts);

// Returns a view of one row, which keeps its first axis.
Tensor row_of(const Tensor& rows, int64_t index);

}  // namespace cameo

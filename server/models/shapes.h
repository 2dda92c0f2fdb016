#pragma once

#include <cstdint>
#include <vector>

#include "cameo/tensor.h"

// These functions convert tensors between the shapes that configs declare and those that models use. In a pattern, -1
// marks an open axis, which may have any size.
namespace cameo::server {

using Shape = std::vector<int64_t>;

bool matches(const Shape& shape, const Shape& pattern);

// Returns whether some shape matches both patterns.
bool overlap(const Shape& a, const Shape& b);

// Reshapes the tensor to `to`, whose open axes take the sizes that the tensor has in the open axes of `from`, in order.
Tensor reshaped(const Tensor& tensor, const Shape& from, Shape to);

// Adds or drops a batch axis of size 1 if that makes the tensor match, as Triton does between the steps of an ensemble.
// Otherwise it returns the tensor as it is.
Tensor with_batch_axis_as_in(const Tensor& tensor, const Shape& pattern);

// Returns the value that every element of the tensor has, as a tensor of rank 0. Throws if the elements differ.
Tensor common_value(const Tensor& tensor);

// Returns a tensor of this shape, in which every element is the scalar.
Tensor repeated(const Tensor& scalar, const Shape& shape);

}  // namespace cameo::server

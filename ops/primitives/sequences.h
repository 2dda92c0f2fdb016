#pragma once

#include "cameo/tensor.h"

// These functions manage the storage of ONNX sequences. A sequence never changes, but one that differs from another
// only at an end shares its elements with it. A loop that appends to a sequence, or takes from one, therefore costs the
// same in every iteration.
namespace cameo {

// Says what all the elements of a container have in common. If they differ, the field keeps its default.
struct ElementType {
  DType dtype = DType::kUndefined;
  int rank = -1;
};

// This takes constant time for a sequence that the functions below have made, and else reads every element.
ElementType common_element_type(const Tensor& container);

// Returns the same elements in storage that later sequences can share.
Tensor shareable(const Tensor& sequence);

// `index` lies between 0 and the length. Anywhere but at an end, these take time in proportion to the length.
Tensor with_inserted(const Tensor& sequence, int64_t index, const Tensor& element);
Tensor with_erased(const Tensor& sequence, int64_t index);

}  // namespace cameo

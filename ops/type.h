#pragma once

#include "cameo/tensor.h"
#include "ops/sizes/dim.h"

namespace cameo {

// Holds what is known of a value when its graph is built.
struct Type {
  DType dtype = DType::kUndefined;
  Shape shape;

  // This is false when the rank, and perhaps the dtype, is known only at run time. Only control flow ops take such a
  // value.
  bool ranked = true;

  // For a container, these describe all its elements (for a map, its values), as far as they are known.
  DType element_dtype = DType::kUndefined;
  int element_rank = -1;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;

  static Type of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }
  static Type unranked(DType dtype = DType::kUndefined) { return {dtype, {}, false}; }
};

using Types = std::vector<Type>;

inline std::string to_string(const Type& type) {
  return std::string(name_of(type.dtype)) + (type.ranked ? to_string(type.shape) : "[...]");
}

}  // namespace cameo

#pragma once

#include "ops/op.h"

namespace cameo {

// These ops work on ONNX's sequences and optionals. A position is an int64 scalar, and counts from the end if it is
// negative.

// Puts its inputs into a new container.
struct Collect {
  static constexpr OpInfo kInfo{"Collect", OpClass::kOpaque};
  DType container;
  DType element_dtype;  // This may be kUndefined.

  auto attributes() const { return std::tie(container, element_dtype); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// Returns one element of a container. The inputs are (container, position).
struct Element {
  static constexpr OpInfo kInfo{"Element", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// With the inputs (sequence, position, tensor), this inserts the tensor at the position. With (sequence, position), it
// erases the element there.
struct Splice {
  static constexpr OpInfo kInfo{"Splice", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// Cuts a tensor along an axis into a sequence of consecutive pieces. The inputs are the tensor and the int64 sizes of
// the pieces. With `drop_axis`, each size is 1 and the pieces lose that axis.
struct Cut {
  static constexpr OpInfo kInfo{"Cut", OpClass::kOpaque};
  int axis;
  bool drop_axis;

  auto attributes() const { return std::tie(axis, drop_axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// Concatenates the elements of a sequence along an axis, or stacks them along a new one. The axis may count from the
// end.
struct Join {
  static constexpr OpInfo kInfo{"Join", OpClass::kOpaque};
  int64_t axis;
  bool new_axis;

  auto attributes() const { return std::tie(axis, new_axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

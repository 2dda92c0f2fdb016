#pragma once

#include "ops/op.h"

namespace cameo {

// Sequences and optionals. A position is an int64 scalar, and counts from the end if it is negative.

// A container of the inputs.
struct Collect {
  static constexpr OpInfo kInfo{"Collect", OpClass::kOpaque};
  DType container;
  DType element_dtype;  // may be undefined

  auto attributes() const { return std::tie(container, element_dtype); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// (container, position)
struct Element {
  static constexpr OpInfo kInfo{"Element", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// (sequence, position, tensor) inserts the tensor there; (sequence, position) erases what is there.
struct Splice {
  static constexpr OpInfo kInfo{"Splice", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// (tensor, int64 sizes) to a sequence of consecutive pieces of an axis. With `drop_axis`, each size is 1.
struct Cut {
  static constexpr OpInfo kInfo{"Cut", OpClass::kOpaque};
  int axis;
  bool drop_axis;

  auto attributes() const { return std::tie(axis, drop_axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// The elements of a sequence, end to end along an axis, or stacked along a new one. The axis may count from the end.
struct Join {
  static constexpr OpInfo kInfo{"Join", OpClass::kOpaque};
  int64_t axis;
  bool new_axis;

  auto attributes() const { return std::tie(axis, new_axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

#include "engine/compiler/onnx/operators/checks.h"

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/bounds.h"

namespace cameo::onnx {

Expr with_shape(Expr x, const Shape& shape, const char* complaint) {
  Symbols& symbols = x.emitter().symbols();
  symbols.require(x.rank() == std::ssize(shape), complaint, {x.shape(), shape});
  for (int axis = 0; axis < x.rank(); ++axis) {
    symbols.require(is_equal(x.dim(axis), shape[axis]), complaint, {x.shape(), shape});
  }
  return x;
}

Expr within(Expr x, const Dim& lowest, const Dim& highest, std::string name) {
  return emit(CheckBounds{lowest, highest, std::move(name)}, {as_indices(x)});
}

Expr look_up(Expr table, Expr indices, std::string name) {
  return gather(table, within(indices, 0, table.dim(0) - 1, std::move(name)), 0);
}

}  // namespace cameo::onnx

#include "ops/expr.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/views.h"

namespace cameo {

int checked_axis(int64_t axis, int rank) {
  expect(axis >= -rank && axis < rank, "the axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

const Dim& Expr::dim(int axis) const { return shape()[checked_axis(axis, rank())]; }

Expr Expr::scalar(double number) const { return emitter_->constant(Tensor::of<double>({}, {number}).cast(dtype())); }

Expr emit(const Op& op, const Exprs& inputs) {
  expect(!inputs.empty() && inputs[0], "{} lacks an input", op.name());
  return inputs[0].emitter().emit(op, inputs)[0];
}

Expr unary(UnaryFn fn, Expr x) { return emit(Unary{fn}, {x}); }

Expr binary(BinaryFn fn, Operand a, Operand b) { return emit(Binary{fn}, {a.beside(b), b.beside(a)}); }

Expr select(Expr condition, Operand then, Operand otherwise) {
  return emit(Select{}, {condition, then.beside(otherwise), otherwise.beside(then)});
}

Expr cast(Expr x, DType dtype) { return x.dtype() == dtype ? x : emit(Cast{dtype}, {x}); }

Expr reshape(Expr x, Shape shape) { return x.shape() == shape ? x : emit(Reshape{std::move(shape)}, {x}); }

Expr transpose(Expr x, std::vector<int> order) {
  return order == identity_order(x.rank()) ? x : emit(Transpose{std::move(order)}, {x});
}

Expr swap_axes(Expr x, int a, int b) {
  std::vector<int> order = identity_order(x.rank());
  std::swap(order[checked_axis(a, x.rank())], order[checked_axis(b, x.rank())]);
  return transpose(x, std::move(order));
}

Expr with_rank_4(Expr x) {
  expect(x.rank() <= 4, "a mask or bias must have rank 4 or less");
  Shape shape = x.shape();
  shape.insert(shape.begin(), 4 - x.rank(), 1);
  return reshape(x, shape);
}

Expr unsqueeze(Expr x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + checked_axis(axis, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Expr squeeze(Expr x, int axis) {
  Shape shape = x.shape();
  axis = checked_axis(axis, x.rank());
  x.emitter().symbols().require(is_equal(shape[axis], 1), "axis {} of {} cannot be squeezed", {{axis}, shape});
  shape.erase(shape.begin() + axis);
  return reshape(x, std::move(shape));
}

Expr slice(Expr x, int axis, Dim start, Dim count, Dim step) {
  axis = checked_axis(axis, x.rank());
  if (count == 1 || count == 0) step = 1;
  if (start == 0 && step == 1 && count == x.dim(axis)) return x;
  return emit(Slice{axis, std::move(start), std::move(count), std::move(step)}, {x});
}

Expr broadcast(Expr x, Shape shape) { return x.shape() == shape ? x : emit(Broadcast{std::move(shape)}, {x}); }

Expr concat(const Exprs& parts, int axis) {
  expect(!parts.empty(), "there is nothing to concatenate");
  axis = checked_axis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : emit(Concat{axis}, parts);
}

Expr gather(Expr data, Expr indices, int axis) {
  expect(is_integer(indices.dtype()), "indices cannot be {}", name_of(indices.dtype()));
  return emit(Gather{checked_axis(axis, data.rank())}, {data, cast(indices, DType::kInt64)});
}

Expr reduce(ReduceFn fn, Expr x, std::vector<int> axes) {
  for (int& axis : axes) axis = checked_axis(axis, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes.empty() ? x : emit(Reduce{fn, std::move(axes)}, {x});
}

Expr matmul(Expr a, Expr b) { return emit(MatMul{}, {a, b}); }

Expr channels_last(Expr x) {
  std::vector<int> order = identity_order(x.rank());
  if (x.rank() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return transpose(x, std::move(order));
}

Expr channels_first(Expr x) {
  std::vector<int> order = identity_order(x.rank());
  if (x.rank() > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return transpose(x, std::move(order));
}

Expr widened(Expr x) { return is_float(x.dtype()) && size_of(x.dtype()) < 4 ? cast(x, DType::kFloat32) : x; }

}  // namespace cameo

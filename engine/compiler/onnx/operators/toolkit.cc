#include "engine/compiler/onnx/operators/toolkit.h"

#include <algorithm>
#include <numeric>

#include "ops/primitives/indexing.h"
#include "ops/primitives/order.h"
#include "ops/primitives/views.h"

namespace cameo::onnx {

Shape sub_shape(const Shape& shape, int first, int last) {
  last = std::min<int>(last, std::ssize(shape));
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::vector<int> axes_from(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Builder& builder_of(Expr x) { return static_cast<Builder&>(x.emitter()); }

Expr full(Expr like, Shape shape, double number) { return broadcast(like.scalar(number), std::move(shape)); }

Expr scalar_size(Expr like, const Dim& size) { return cast(builder_of(like).size_values({size}, {}), like.dtype()); }

Expr positions(Builder& builder, const Dim& count, int trailing) {
  return reshape(builder.iota(count), joined({count}, Shape(trailing, 1)));
}

Expr as_real(Expr x) {
  expect(x.dtype() != DType::kString, "it takes numbers, not strings");
  return is_float(x.dtype()) ? widened(x) : cast(x, DType::kFloat64);
}

Expr as_wide(Expr x) {
  if (is_float(x.dtype()) || x.dtype() == DType::kString) return as_real(x);
  return x.dtype() == DType::kUint64 ? x : cast(x, DType::kInt64);
}

Expr as_indices(Expr x) {
  expect(is_integer(x.dtype()), "indices must be integers, not {}", name_of(x.dtype()));
  return cast(x, DType::kInt64);
}

Expr merge_axes(Expr x, int first, int last) {
  const Shape& shape = x.shape();
  return reshape(
      x, joined(joined(sub_shape(shape, 0, first), {product(sub_shape(shape, first, last))}), sub_shape(shape, last)));
}

Expr split_axis(Expr x, int axis, const Shape& sizes) {
  x.emitter().symbols().require(is_equal(x.dim(axis), product(sizes)), "an axis of {} does not divide into {}",
                                {{x.dim(axis)}, sizes});
  return reshape(x, joined(joined(sub_shape(x.shape(), 0, axis), sizes), sub_shape(x.shape(), axis + 1)));
}

Expr move_axis(Expr x, int from, int to) {
  std::vector<int> order = axes_from(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Expr flip(Expr x, int axis) { return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Expr pick(Expr x, int axis, const Dim& index) { return squeeze(slice(x, axis, index, 1), axis); }

Expr repeat(Expr x, int axis, const Dim& times) {
  if (times == 1) return x;
  const Expr single = unsqueeze(x, axis + 1);
  Shape shape = single.shape();
  shape[axis + 1] = times;
  return merge_axes(broadcast(single, shape), axis, axis + 2);
}

Expr pad(Expr x, int axis, const Dim& before, const Dim& after, Expr filler) {
  const auto margin = [&](const Dim& amount) {
    Shape shape = x.shape();
    shape[axis] = max(amount, 0);
    return broadcast(filler, shape);
  };
  Exprs parts{x};
  if (before.highest() > 0) parts.insert(parts.begin(), margin(before));
  if (after.highest() > 0) parts.push_back(margin(after));
  const Expr padded = parts.size() == 1 ? x : concat(parts, axis);
  return slice(padded, axis, max(-before, 0), x.dim(axis) + before + after);
}

Expr per_channel(Expr values, int rank) {
  return reshape(values, joined(values.shape(), Shape(std::max(rank - 1 - values.rank(), 0), 1)));
}

Expr locate(Expr base, const Dim& length, Expr index) { return emit(Locate{length}, {base, index}); }

Expr element_places(const Shape& shape, Expr indices, int axis) {
  const int rank = indices.rank();
  expect(rank == std::ssize(shape), "the indices must have the rank of the data");
  Expr place = indices.scalar(0);
  for (int a = 0; a < rank; ++a) {
    place = locate(place, shape[a], a == axis ? indices : positions(builder_of(indices), indices.dim(a), rank - 1 - a));
  }
  return place;
}

Expr row_places(const Shape& shape, Expr indices, int axis) {
  expect(indices.rank() == std::ssize(shape), "the indices must have the rank of the data");
  if (!indices.value()->made_by<Broadcast>()) return element_places(shape, indices, axis);

  const Expr source = builder_of(indices).expr(indices.value()->input(0));
  const Shape sizes = joined(Shape(indices.rank() - source.rank(), 1), source.shape());
  int kept = indices.rank();
  const Symbols& symbols = indices.emitter().symbols();
  while (kept > axis + 1 && sizes[kept - 1] == 1 && symbols.same(indices.dim(kept - 1), shape[kept - 1])) --kept;
  const Expr rows = broadcast(reshape(source, sub_shape(sizes, 0, kept)), sub_shape(indices.shape(), 0, kept));
  return element_places(sub_shape(shape, 0, kept), rows, axis);
}

Expr gather_elements(Expr data, Expr indices, int axis) {
  const Expr places = row_places(data.shape(), indices, axis);
  return gather(merge_axes(data, 0, places.rank()), places, 0);
}

Expr arg_max(Expr x, int axis) {
  const int last = x.rank() - 1;
  return move_axis(emit(TopK{1, true}, {move_axis(as_wide(x), axis, last)}), last, axis);
}

}  // namespace cameo::onnx

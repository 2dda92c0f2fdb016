#include "ops/primitives/indexing.h"

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/order.h"

namespace cameo::onnx {
namespace {

// Gathers and scatters all become the same two ops, on flat positions along the leading axes of the data.

// Returns the flat positions that `indices` refer to. The last axis of `indices` holds coordinates in the axes of
// `data` that follow the first `batch` axes.
Expr tuple_places(Expr data, Expr indices, int batch, int length) {
  expect(batch >= 0 && batch < indices.rank() && batch + length <= data.rank(),
         "the indices do not fit the data's rank");
  Expr place = indices.scalar(0);
  for (int axis = 0; axis < batch + length; ++axis) {
    const Expr index = axis < batch ? positions(builder_of(data), indices.dim(axis), indices.rank() - 2 - axis)
                                    : pick(indices, indices.rank() - 1, axis - batch);
    place = locate(place, data.dim(axis), index);
  }
  return broadcast(place, sub_shape(indices.shape(), 0, indices.rank() - 1));
}

int tuple_length(const Operation& node) {
  return static_cast<int>(std::min<int64_t>(node.fixed(node.of_rank_at_least(1, 1).dim(-1)), kMaxRank + 1));
}

Expr gather_nd(const Operation& node) {
  const int batch = checked_axis(node.integer("batch_dims", 0), node[0].rank()), length = tuple_length(node);
  const Expr places = tuple_places(node[0], as_indices(node[1]), batch, length);
  return gather(merge_axes(node[0], 0, batch + length), places, 0);
}

// Puts `updates` at `places` in the first `axes` axes of `data`.
Expr scatter(std::string_view reduction, Expr data, int axes, Expr places, Expr updates) {
  const Shape expected = joined(places.shape(), sub_shape(data.shape(), axes));
  expect(updates.rank() == std::ssize(expected), "the updates must have rank {}", expected.size());
  for (int axis = 0; axis < updates.rank(); ++axis) {
    data.emitter().symbols().require(is_equal(updates.dim(axis), expected[axis]), "the updates are {}, but must be {}",
                                     {updates.shape(), expected});
  }
  const Expr rows = merge_axes(data, 0, axes), where = merge_axes(places, 0, places.rank());
  updates = merge_axes(updates, 0, places.rank());
  if (reduction == "none") return reshape(emit(Scatter{ScatterFn::kReplace}, {rows, where, updates}), data.shape());
  const ScatterFn fn = reduction == "add"   ? ScatterFn::kAdd
                       : reduction == "mul" ? ScatterFn::kMul
                       : reduction == "max" ? ScatterFn::kMax
                       : reduction == "min" ? ScatterFn::kMin
                                            : ScatterFn::kMean;
  return reshape(cast(emit(Scatter{fn}, {as_wide(rows), where, as_wide(updates)}), data.dtype()), data.shape());
}

std::string_view reduction_of(const Operation& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

Expr scatter_nd(const Operation& node) {
  const int length = tuple_length(node);
  return scatter(reduction_of(node), node[0], length, tuple_places(node[0], as_indices(node[1]), 0, length), node[2]);
}

Expr scatter_elements(const Operation& node) {
  const Expr data = node[0];
  const Expr places = row_places(data.shape(), as_indices(node[1]), node.axis(data.rank(), 0));
  return scatter(reduction_of(node), data, places.rank(), places, node[2]);
}

Expr tensor_scatter(const Operation& node) {
  const Expr cache = node[0], update = node.of_rank(1, cache.rank());
  const int axis = node.axis(cache.rank(), -2);
  expect(axis > 0, "the axis must not be the batch axis");
  Expr indices = positions(node.builder(), update.dim(axis));
  if (node.optional(2)) indices = indices + reshape(as_indices(node[2]), joined({cache.dim(0)}, Shape(axis, 1)));
  if (node.choice("mode", {"linear", "circular"}) == "circular") {
    indices = binary(BinaryFn::kMod, indices, scalar_size(indices, cache.dim(axis)));
  }
  indices = broadcast(indices, sub_shape(update.shape(), 0, axis + 1));
  return scatter("none", cache, axis + 1, element_places(sub_shape(cache.shape(), 0, axis + 1), indices, axis), update);
}

Expr non_zero(Expr x) {
  const Expr zero = builder_of(x).constant(Tensor::zeros(x.dtype(), {}));
  return emit(NonZero{}, {x.dtype() == DType::kBool ? x : ~equal(x, zero)});
}

Expr compress(const Operation& node) {
  const Expr x = node.has("axis") ? node[0] : merge_axes(node[0], 0, node[0].rank());
  return gather(x, squeeze(non_zero(node.of_rank(1, 1)), 0), node.axis(x.rank(), 0));
}

Exprs unique(const Operation& node) {
  const Expr x = node.has("axis") ? node[0] : merge_axes(node[0], 0, node[0].rank());
  const int axis = node.axis(x.rank(), 0);
  const Expr rows = merge_axes(move_axis(x.dtype() == DType::kString ? x : as_wide(x), axis, 0), 1, x.rank());
  Exprs results = node.builder().emit(Unique{node.flag("sorted", true)}, {rows});
  results.insert(results.begin(), gather(x, results[0], axis));
  return results;
}

Expr reverse_sequence(const Operation& node) {
  const int64_t time_axis = node.integer("time_axis", 0);
  expect((time_axis == 0 || time_axis == 1) && node.integer("batch_axis", 1) == 1 - time_axis,
         "the time and batch axes must be 0 and 1");
  const Expr x = node.of_rank_at_least(0, 2);
  const int axis = static_cast<int>(time_axis);
  const Expr time = positions(node.builder(), x.dim(axis), 1 - axis);
  const Expr lengths = unsqueeze(reshape(as_indices(node[1]), {x.dim(1 - axis)}), axis);
  const Expr source = select(less(time, lengths), lengths - time - 1, time);
  return gather(merge_axes(x, 0, 2), element_places(sub_shape(x.shape(), 0, 2), source, axis), 0);
}

constexpr Operator kOperators[] = {
    {"Compress", compress, "axis"},
    {"Gather", [](const Operation& node) { return gather(node[0], as_indices(node[1]), node.axis(node[0].rank(), 0)); },
     "axis"},
    {"GatherElements",
     [](const Operation& node) { return gather_elements(node[0], as_indices(node[1]), node.axis(node[0].rank(), 0)); },
     "axis"},
    {"GatherND", gather_nd, "batch_dims"},
    {"NonZero", [](const Operation& node) { return non_zero(node[0]); }},
    {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
    {"Scatter", scatter_elements, "axis"},
    {"ScatterElements", scatter_elements, "axis reduction"},
    {"ScatterND", scatter_nd, "reduction"},
    {"TensorScatter", tensor_scatter, "axis mode"},
    {"Unique", unique, "axis sorted"},
};

}  // namespace

Family indexing_operators() { return {"Indexing", "", kOperators}; }

}  // namespace cameo::onnx

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

template <typename T>
Expr vector_of(const Operation& node, const std::vector<T>& values) {
  return node.builder().constant(Tensor::of({std::ssize(values)}, values));
}

Expr constant(const Operation& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_float")) return reshape(vector_of(node, node.reals("value_float")), {});
  if (node.has("value_floats")) return vector_of(node, node.reals("value_floats"));
  if (node.has("value_int")) return reshape(vector_of(node, node.integers("value_int")), {});
  if (node.has("value_ints")) return vector_of(node, node.integers("value_ints"));
  if (node.has("value_string")) return reshape(vector_of(node, node.texts("value_string")), {});
  if (node.has("value_strings")) return vector_of(node, node.texts("value_strings"));
  return node.tensor("value");
}

Expr constant_of_shape(const Operation& node) {
  const Expr value = node.has("value") ? node.tensor("value") : vector_of(node, std::vector{0.0f});
  return broadcast(reshape(value, {}), node.shape(0));
}

// Returns a float's value if it is known to be a whole number, because it is a constant or a size that was cast.
std::optional<Dim> whole_number(Expr x) {
  if (const auto number = x.value()->scalar()) {
    if (*number > -0x1p24 && *number < 0x1p24 && *number == static_cast<int32_t>(*number))
      return static_cast<int32_t>(*number);
  } else if (x.value()->made_by<Cast>() && widened(x).dtype() == x.dtype()) {
    if (const auto entries = followed_entries(*x.value()->input(0)); entries && entries->size() == 1)
      return entries->front();
  }
  return std::nullopt;
}

Dim range_length(const Operation& node) {
  const auto steps = [&](const Dim& start, const Dim& limit, const Dim& delta) {
    node.symbols().require(1 - is_equal(delta, 0), "the step must not be 0");
    return max(-floor_div(start - limit, delta), 0);
  };
  if (is_integer(node[0].dtype())) return steps(node.size(0), node.size(1), node.size(2));
  const auto start = whole_number(node[0]), limit = whole_number(node[1]), delta = whole_number(node[2]);
  if (start && limit && delta) return steps(*start, *limit, *delta);
  const Expr span = cast(widened(node.scalar(1)) - widened(node.scalar(0)), DType::kFloat64);
  const Expr count = unary(UnaryFn::kCeil, span / cast(node.scalar(2), DType::kFloat64));
  return max(node.builder().read_sizes(cast(count, DType::kInt64))[0], 0);
}

Expr range(const Operation& node) {
  const bool precise = node.dtype("stash_type", DType::kFloat32) == DType::kFloat64 && is_float(node[0].dtype());
  const DType dtype = precise ? DType::kFloat64 : widened(node[0]).dtype();
  Expr y = cast(node.builder().iota(range_length(node)), dtype);
  if (node[2].value()->scalar() != 1) y = y * cast(node.scalar(2), dtype);
  if (node[0].value()->scalar() != 0) y = y + cast(node.scalar(0), dtype);
  return cast(y, node[0].dtype());
}

// Returns the column minus the row, for each entry of the last two axes.
Expr diagonals(Expr x) { return positions(builder_of(x), x.dim(-1)) - positions(builder_of(x), x.dim(-2), 1); }

Expr eye_like(const Operation& node) {
  const Expr x = node.of_rank(0, 2);
  return cast(equal(diagonals(x), static_cast<double>(node.integer("k", 0))), node.dtype("dtype", x.dtype()));
}

Expr trilu(const Operation& node) {
  const Expr x = node.of_rank_at_least(0, 2), diagonal = diagonals(x);
  const Expr k = node.optional(1) ? as_indices(node.scalar(1)) : diagonal.scalar(0);
  const Expr zero = node.builder().constant(Tensor::zeros(x.dtype(), {}));
  return select(node.flag("upper", true) ? less_equal(k, diagonal) : less_equal(diagonal, k), x, zero);
}

Expr one_hot(const Operation& node) {
  const int rank = node[0].rank() + 1, axis = node.axis(rank, -1);
  const Expr depth = cast(node.scalar(1), DType::kInt64), values = reshape(node[2], {2});
  Expr indices = unsqueeze(cast(node[0], DType::kInt64), axis);
  if (node.opset() >= 11) indices = select(less(indices, 0), indices + depth, indices);
  const Expr classes = positions(node.builder(), max(node.builder().read_sizes(depth)[0], 0), rank - 1 - axis);
  return select(equal(indices, classes), pick(values, 0, 1), pick(values, 0, 0));
}

constexpr Operator kOperators[] = {
    {"Constant", constant,
     "sparse_value value value_float value_floats value_int value_ints value_string value_strings"},
    {"ConstantOfShape", constant_of_shape, "value"},
    {"EyeLike", eye_like, "dtype k"},
    {"OneHot", one_hot, "axis"},
    {"Range", range, "stash_type"},
    {"Trilu", trilu, "upper"},
};

}  // namespace

Family constant_operators() { return {"Constants and patterns", "", kOperators}; }

}  // namespace cameo::onnx

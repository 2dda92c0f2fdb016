#include <algorithm>
#include <cmath>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/cumulate.h"
#include "ops/primitives/order.h"

namespace cameo::onnx {
namespace {

using Axes = const std::vector<int>&;

template <ReduceFn kFn>
Expr plain(Expr x, Axes axes) {
  return reduce(kFn, x.dtype() == DType::kBool ? cast(x, DType::kUint8) : x, axes);
}

Expr sum(Expr x, Axes axes) { return reduce(ReduceFn::kSum, x, axes); }
Expr l1(Expr x, Axes axes) { return sum(abs(x), axes); }
Expr sum_square(Expr x, Axes axes) { return sum(widened(x) * widened(x), axes); }
Expr l2(Expr x, Axes axes) { return sqrt(sum_square(as_real(x), axes)); }
Expr log_sum(Expr x, Axes axes) { return log(sum(as_real(x), axes)); }

Expr log_sum_exp(Expr x, Axes axes) {
  const Expr largest = reduce(ReduceFn::kMax, as_real(x), axes);
  const Expr shift = select(less(abs(largest), INFINITY), largest, 0);
  return log(sum(exp(as_real(x) - shift), axes)) + shift;
}

Expr finish(const Operation& node, Expr reduced, Axes axes) {
  if (node.flag("keepdims", true)) return reduced;
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) shape.push_back(reduced.dim(axis));
  }
  return reshape(reduced, shape);
}

template <Expr (*kFunction)(Expr, Axes)>
Expr reduction(const Operation& node) {
  const Expr x = node[0];
  std::vector<int> axes;
  for (const int64_t axis : node.integers("axes", 1)) axes.push_back(checked_axis(axis, x.rank()));
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axes_from(0, x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return finish(node, cast(kFunction(x, axes), x.dtype()), axes);
}

Expr arg_extreme(const Operation& node) {
  Expr x = node[0];
  const int axis = node.axis(x.rank(), 0);
  if (node.op() == "ArgMin") x = is_float(x.dtype()) ? -x : ~x;
  if (!node.flag("select_last_index")) return finish(node, arg_max(x, axis), {axis});
  const Expr from_end = arg_max(flip(x, axis), axis);
  return finish(node, scalar_size(from_end, x.dim(axis) - 1) - from_end, {axis});
}

Exprs top_k(const Operation& node) {
  const Expr x = node[0];
  const int axis = node.axis(x.rank(), -1), last = x.rank() - 1;
  const TopK op{node.has("k") ? node.integer("k") : node.size(1), node.flag("largest", true)};
  const Expr indices = move_axis(emit(op, {move_axis(as_wide(x), axis, last)}), last, axis);
  return {gather_elements(x, indices, axis), indices};
}

template <CumulateFn kFn>
Expr cumulate(const Operation& node) {
  Expr x = as_wide(node[0]);
  const int axis = checked_axis(node.constant_integer(1), x.rank());
  const bool reverse = node.flag("reverse");
  if (reverse) x = flip(x, axis);
  if (node.flag("exclusive")) x = pad(x, axis, 1, -1, x.scalar(kFn == CumulateFn::kProduct));
  const Expr y = emit(Cumulate{kFn, axis}, {x});
  return cast(reverse ? flip(y, axis) : y, node[0].dtype());
}

Expr log_cum_sum_exp(const Operation& node) {
  const Expr x = cast(node[0], DType::kFloat64);
  return cast(emit(Cumulate{CumulateFn::kLogSumExp, node.axis(x.rank(), 0)}, {x}), node[0].dtype());
}

constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";

constexpr Operator kOperators[] = {
    {"ArgMax", arg_extreme, "axis keepdims select_last_index"},
    {"ArgMin", arg_extreme, "axis keepdims select_last_index"},
    {"CumProd", cumulate<CumulateFn::kProduct>, "exclusive reverse"},
    {"CumSum", cumulate<CumulateFn::kSum>, "exclusive reverse"},
    {"LogCumSumExp", log_cum_sum_exp, "axis"},
    {"ReduceL1", reduction<l1>, kReduce},
    {"ReduceL2", reduction<l2>, kReduce},
    {"ReduceLogSum", reduction<log_sum>, kReduce},
    {"ReduceLogSumExp", reduction<log_sum_exp>, kReduce},
    {"ReduceMax", reduction<plain<ReduceFn::kMax>>, kReduce},
    {"ReduceMean", reduction<plain<ReduceFn::kMean>>, kReduce},
    {"ReduceMin", reduction<plain<ReduceFn::kMin>>, kReduce},
    {"ReduceProd", reduction<plain<ReduceFn::kProduct>>, kReduce},
    {"ReduceSum", reduction<sum>, kReduce},
    {"ReduceSumSquare", reduction<sum_square>, kReduce},
    {"TopK", top_k, "axis k largest sorted"},
};

}  // namespace

Family reduction_operators() { return {"Reductions", "", kOperators}; }

}  // namespace cameo::onnx

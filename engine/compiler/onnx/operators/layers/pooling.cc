#include "engine/compiler/onnx/operators/layers/pooling.h"

#include "engine/compiler/onnx/operators/layers/window.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/indexing.h"

namespace cameo::onnx {
namespace {

Window pool_window(const Operation& node, Expr x) {
  expect(x.rank() >= 3, "the input must have rank 3 or more");
  return window_of(node, sub_shape(x.shape(), 2), node.integers("kernel_shape"));
}

Expr pool(PoolFn fn, const Window& window, Expr x) {
  return channels_first(emit(Pool{fn, window}, {channels_last(x)}));
}

// Returns the flat position in `x` of the first tap that gave each maximum.
Expr indices_of_maxima(const Operation& node, const Window& window, Expr x, Expr maxima) {
  const Taps taps(node.builder(), window, sub_shape(x.shape(), 2));
  const Dim planes = x.dim(0) * x.dim(1), size = product(taps.spatial);
  const Expr places = taps.flat(), plane_size = scalar_size(places, size);
  const Expr values = gather(pad(reshape(x, {planes, size}), 1, 0, 1, x.scalar(0)), places, 1);
  const Expr hits =
      less(places, plane_size) & (equal(values, reshape(maxima, {planes, 1, places.dim(1)})) | is_nan(values));
  const Expr within = gather_elements(taps.flat(node.flag("storage_order")), squeeze(arg_max(hits, 1), 1), 0);
  return reshape(within + positions(node.builder(), planes, 1) * plane_size, maxima.shape());
}

Exprs max_pool(const Operation& node) {
  const Expr x = node[0];
  const Window window = pool_window(node, x);
  const Expr y = pool(PoolFn::kMax, window, x);
  return {y, node.wants(1) ? indices_of_maxima(node, window, x, y) : Expr()};
}

Expr power(Expr x, double exponent) {
  if (exponent == 1) return x;
  return exponent == 2 ? x * x : exponent == 0.5 ? sqrt(x) : binary(BinaryFn::kPow, x, exponent);
}

Expr lp_pool(const Operation& node) {
  const Expr x = widened(node[0]);
  double taps = 1;
  for (const int64_t size : node.integers("kernel_shape")) taps *= static_cast<double>(size);
  const double p = node.real("p", 2);
  return cast(power(mean_of_whole_windows(node, power(abs(x), p)) * taps, 1 / p), node[0].dtype());
}

Expr global_lp_pool(const Operation& node) {
  const double p = node.real("p", 2);
  return cast(power(global_pool(ReduceFn::kSum, power(abs(widened(node[0])), p)), 1 / p), node[0].dtype());
}

Expr max_unpool(const Operation& node) {
  const Expr x = node[0];
  const Window window = pool_window(node, x);
  Shape shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[2 + axis] = (x.dim(2 + axis) - 1) * window.strides[axis] + window.kernel[axis] - window.pads_before[axis] -
                      window.pads_after[axis];
  }
  if (node.optional(2)) shape = node.shape(2);
  const Exprs operands{full(x, {product(shape)}, 0), reshape(as_indices(node[1]), {product(x.shape())}),
                       merge_axes(x, 0, x.rank())};
  return reshape(emit(Scatter{ScatterFn::kReplace}, operands), shape);
}

constexpr Operator kOperators[] = {
    {"AveragePool", [](const Operation& node) { return average_pool(node, node[0]); },
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", [](const Operation& node) { return global_pool(ReduceFn::kMean, node[0]); }},
    {"GlobalLpPool", global_lp_pool, "p"},
    {"GlobalMaxPool", [](const Operation& node) { return global_pool(ReduceFn::kMax, node[0]); }},
    {"LpPool", lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", max_unpool, "kernel_shape pads strides"},
};

}  // namespace

Expr average_pool(const Operation& node, Expr x) {
  return pool(node.flag("count_include_pad") ? PoolFn::kPaddedMean : PoolFn::kMean, pool_window(node, x), x);
}

Expr mean_of_whole_windows(const Operation& node, Expr x) {
  Window window = pool_window(node, x);
  // Turning the part of a window that reaches past the padding into more padding gives every mean the same divisor.
  const Shape places = window.slide_over(channels_last(x).shape(), node.symbols());
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = (places[1 + axis] - 1) * window.strides[axis] + span_of(window, axis);
    window.pads_after[axis] = max(reach - window.pads_before[axis] - x.dim(2 + axis), 0);
  }
  window.ceil_mode = false;
  return pool(PoolFn::kPaddedMean, window, x);
}

Expr global_pool(ReduceFn fn, Expr x) {
  expect(x.rank() >= 2, "the input must have rank 2 or more");
  return reduce(fn, x, axes_from(2, x.rank()));
}

Family pooling_operators() { return {"Pooling", "", kOperators}; }

}  // namespace cameo::onnx

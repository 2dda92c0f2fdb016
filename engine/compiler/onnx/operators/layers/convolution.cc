#include "engine/compiler/onnx/operators/layers/convolution.h"

#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/layers/window.h"
#include "engine/compiler/onnx/operators/media/sampling.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/indexing.h"

namespace cameo::onnx {
namespace {

// `y` has its channels last.
Expr with_bias(Expr y, Expr bias) { return bias ? y + reshape(widened(bias), {y.dim(-1)}) : y; }

Window unit_window(const std::vector<int64_t>& kernel) {
  const std::vector<int64_t> ones(kernel.size(), 1);
  return {kernel, ones, ones, Shape(kernel.size(), 0), Shape(kernel.size(), 0)};
}

// A transposed convolution of stride s is s plain ones, each making every s-th output from every s-th tap. They run as
// one convolution with s times the channels, which are then interleaved. The result is channels last, with no padding
// cut off, and may end in surplus zeros.
Expr spread(Expr x, Expr weights, const Window& window, int64_t groups) {
  const int rank = window.rank();
  const Dim channels = weights.dim(1);
  const Expr zero = weights.scalar(0);
  Window plain = unit_window(window.kernel);

  // From [C, M, kernel...] to [C, M, taps, phases, taps, phases...].
  for (int axis = rank - 1; axis >= 0; --axis) {
    // Where the stride divides the dilation, the convolution can skip the zeros between taps.
    const int64_t stride = window.strides[axis], dilation = window.dilations[axis];
    const int64_t gap = dilation % stride == 0 ? dilation / stride : 1, spacing = dilation / gap;
    const int64_t taps = (window.kernel[axis] - 1) * spacing / stride + 1;
    const int at = 2 + axis;
    weights = merge_axes(pad(unsqueeze(weights, at + 1), at + 1, 0, spacing - 1, zero), at, at + 2);
    weights = flip(split_axis(pad(weights, at, 0, taps * stride - weights.dim(at), zero), at, {taps, stride}), at);
    plain.kernel[axis] = taps;
    plain.dilations[axis] = gap;
    plain.pads_before[axis] = plain.pads_after[axis] = (taps - 1) * gap;
  }
  weights = split_axis(weights, 0, {groups, floor_div(weights.dim(0), groups)});

  // To [groups, phases..., M, C / groups, taps...].
  std::vector<int> order{0};
  for (int axis = 0; axis < rank; ++axis) order.push_back(4 + 2 * axis);
  order.insert(order.end(), {2, 1});
  for (int axis = 0; axis < rank; ++axis) order.push_back(3 + 2 * axis);
  const Expr y = emit(Conv{plain, groups}, {channels_last(x), merge_axes(transpose(weights, order), 0, rank + 2)});

  // From [N, positions..., groups, phases..., M] to [N, positions, phases, positions, phases..., groups, M].
  Shape shape{y.dim(0)};
  order = {0};
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
    shape.push_back(y.dim(1 + axis) * window.strides[axis]);
  }
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  const Expr phases = split_axis(y, rank + 1, joined(joined({groups}, to_shape(window.strides)), {channels}));
  return reshape(transpose(phases, order), joined(shape, {channels * groups}));
}

Expr conv_transpose(const Operation& node) {
  const Expr x = widened(node[0]), weights = widened(node[1]);
  const Window window = window_of(node, x, weights);
  const int rank = window.rank();
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  const std::vector<int64_t>&extra = node.integers("output_padding"), &wanted = node.integers("output_shape");
  expect(extra.empty() || std::ssize(extra) == rank, "'output_padding' must have {} entries", rank);
  expect(wanted.empty() || std::ssize(wanted) >= rank, "'output_shape' must have {} entries", rank);

  Expr y = spread(x, weights, window, node.positive("group", 1));
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = x.dim(2 + axis);
    const Dim whole = (size - 1) * window.strides[axis] + span_of(window, axis) + (extra.empty() ? 0 : extra[axis]);
    Dim before = window.pads_before[axis], length = whole - before - window.pads_after[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      length = wanted.empty() ? size * window.strides[axis] : wanted[wanted.size() - rank + axis];
      before = floor_div(max(whole - length, 0) + (mode != "SAME_UPPER"), 2);
    }
    y = pad(y, 1 + axis, -before, before + length - y.dim(1 + axis), y.scalar(0));
  }
  return cast(channels_first(with_bias(y, node.optional(2))), node[0].dtype());
}

Expr deform_conv(const Operation& node) {
  const Expr x = widened(node[0]), weights = widened(node[1]);
  const Window window = window_of(node, x, weights);
  const Taps taps(node.builder(), window, sub_shape(x.shape(), 2));
  const int64_t groups = node.positive("group", 1), sets = node.positive("offset_group", 1);
  const Dim images = x.dim(0) * sets, count = taps.coordinates[0].dim(0), places = product(taps.places);

  // Each set of channels has offsets of its own, so it is sampled as an image of its own.
  const Expr offsets = reshape(widened(node[2]), {images, count, window.rank(), places});
  Exprs coordinates;
  for (int axis = 0; axis < window.rank(); ++axis) {
    coordinates.push_back(pick(offsets, 2, axis) + cast(taps.coordinates[axis], x.dtype()));
  }
  const Expr image = merge_axes(split_axis(x, 1, {sets, floor_div(x.dim(1), sets)}), 0, 2);
  Expr samples = sample(image, coordinates, Interpolation::kLinear, Outside::kZeros);
  if (node.optional(4)) samples = samples * reshape(widened(node[4]), {images, count, places, 1});

  const Expr columns = reshape(channels_first(samples), {x.dim(0), groups, weights.dim(1) * count, places});
  const Expr rows = split_axis(merge_axes(weights, 1, weights.rank()), 0, {groups, floor_div(weights.dim(0), groups)});
  const Expr y = reshape(matmul(rows, columns), joined({x.dim(0), weights.dim(0)}, taps.places));
  return cast(channels_first(with_bias(channels_last(y), node.optional(3))), node[0].dtype());
}

Expr col2im(const Operation& node) {
  const Expr x = as_wide(node.of_rank(0, 3));
  const Shape spatial = node.shape(1);
  const Expr places = Taps(node.builder(), window_of(node, spatial, node.constant_integers(2)), spatial).flat();
  const Dim channels = floor_div(x.dim(1), places.dim(0)), planes = x.dim(0) * channels, size = product(spatial);
  const Expr columns = swap_axes(reshape(x, {planes, product(places.shape())}), 0, 1);
  const Expr sums = emit(Scatter{ScatterFn::kAdd}, {full(x, {size + 1, planes}, 0), merge_axes(places, 0, 2), columns});
  return cast(reshape(swap_axes(slice(sums, 0, 0, size), 0, 1), joined({x.dim(0), channels}, spatial)),
              node[0].dtype());
}

Exprs causal_conv_with_state(const Operation& node) {
  const Expr x = node.of_rank(0, 3), weights = node.of_rank(1, 3);
  Window window = unit_window({node.fixed(weights.dim(2))});
  window.dilations = {node.positive("dilation", 1)};
  const int64_t history = span_of(window, 0) - 1;
  const Shape state = {x.dim(0), x.dim(1), history};
  const Expr whole = concat({node.optional(3) ? reshape(node[3], state) : full(x, state, 0), x}, 2);

  // With one more sample, there is a whole window even when the input is empty.
  const Expr samples = channels_last(widened(pad(whole, 2, 0, x.dim(2).lowest() == 0, x.scalar(0))));
  Expr y = slice(emit(Conv{window, node.fixed(x.dim(1))}, {samples, widened(weights)}), 1, 0, x.dim(2));
  y = with_bias(y, node.optional(2));
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = find_activation("Swish").apply(y, 1, 0);
  return {cast(channels_first(y), x.dtype()), slice(whole, 2, x.dim(2), history)};
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", causal_conv_with_state, "activation dilation"},
    {"Col2Im", col2im, "dilations pads strides"},
    {"Conv", [](const Operation& node) { return convolve(node, node[0], node[1], node.optional(2)); },
     "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", conv_transpose, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"DeformConv", deform_conv, "dilations group kernel_shape offset_group pads strides"},
};

}  // namespace

Expr convolve(const Operation& node, Expr x, Expr weights, Expr bias) {
  const Conv conv{window_of(node, x, weights), node.positive("group", 1)};
  return cast(channels_first(with_bias(emit(conv, {channels_last(widened(x)), widened(weights)}), bias)), x.dtype());
}

Family convolution_operators() { return {"Convolution", "", kOperators}; }

}  // namespace cameo::onnx

#include "engine/compiler/onnx/operators/layers/convolution.h"

#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/layers/window.h"
#include "engine/compiler/onnx/operators/media/sampling.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/movement.h"

namespace cameo::onnx {
namespace {

// `y` has its channels last.
Expr with_bias(Expr y, Expr bias) { return bias ? y + reshape(widened(bias), {y.dim(-1)}) : y; }

Window unit_window(const std::vector<int64_t>& kernel) {
  const std::vector<int64_t> ones(kernel.size(), 1);
  return {kernel, ones, ones, Shape(kernel.size(), 0), Shape(kernel.size(), 0)};
}

// A transposed convolution of stride s is s plain ones, called phases, each making every s-th output from every s-th
// tap. Phases with equally many taps run as one convolution with more channels, which are then interleaved. A phase is
// never filled up with taps of zero, because those would spread a NaN or an infinity to outputs that do not read it.
class Phases {
 public:
  // Returns whether the phases would do only a little more work than the definition does. They compute every output
  // before the padding is cut off, and each output visits all its taps, even where they lie beyond the input.
  static bool suit(const Window& window, Expr x) {
    constexpr int64_t kMostWaste = 4, kUsualSize = 16;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t kernel = window.kernel[axis], stride = window.strides[axis], dilation = window.dilations[axis];
      const int64_t size = x.dim(2 + axis).constant().value_or(kUsualSize);
      if (stride > 1 && dilation > 1 && kernel > 1) return false;
      if (stride > kMostWaste * kernel || (kernel - 1) / stride * dilation / kMostWaste > size) return false;
    }
    return true;
  }

  Phases(Expr x, const Window& window, int64_t groups) : x_(channels_last(x)), window_(window), groups_(groups) {}

  // The result is channels last, with no padding cut off, and may end in surplus zeros.
  Expr convolve(Expr weights) const {
    if (is_thin(weights)) return channels_last(add_shifted_products(weights));
    Shape shape{x_.dim(0)};
    for (int axis = 0; axis < window_.rank(); ++axis) shape.push_back(length(axis) * window_.strides[axis]);
    shape.push_back(weights.dim(1) * groups_);
    return reshape(from_axis(0, split_axis(weights, 0, {groups_, floor_div(weights.dim(0), groups_)})), shape);
  }

 private:
  int64_t most_taps(int axis) const { return (window_.kernel[axis] - 1) / window_.strides[axis] + 1; }
  // Returns how many phases have the most taps. They come first, and any others have one tap less.
  int64_t longer_phases(int axis) const { return window_.kernel[axis] - (most_taps(axis) - 1) * window_.strides[axis]; }
  Dim length(int axis) const { return x_.dim(1 + axis) + (most_taps(axis) - 1) * window_.dilations[axis]; }

  // Returns whether there would be several convolutions, each with too few channels to fill a vector.
  bool is_thin(Expr weights) const {
    constexpr int64_t kFewChannels = 8, kMostTaps = 4;
    bool is_uneven = false;
    for (int axis = 0; axis < window_.rank(); ++axis) {
      if (window_.kernel[axis] < window_.strides[axis] || most_taps(axis) > kMostTaps) return false;
      is_uneven |= window_.kernel[axis] % window_.strides[axis] != 0;
    }
    return is_uneven && groups_ == 1 && weights.dim(1).highest() <= kFewChannels;
  }

  // Multiplies each input by all the taps in one product, which does fill the vectors. Each phase is then a sum of
  // shifted slices of that product. The result is channels first, since that keeps the rows of every step long.
  Expr add_shifted_products(Expr weights) const {
    const int rank = window_.rank();
    Window padded = unit_window(std::vector<int64_t>(rank, 1));
    for (int axis = 0; axis < rank; ++axis) {
      padded.pads_before[axis] = padded.pads_after[axis] = (most_taps(axis) - 1) * window_.dilations[axis];
    }
    const Expr filters = swap_axes(merge_axes(weights, 1, rank + 2), 0, 1);
    const Expr products = emit(Conv{padded}, {x_, reshape(filters, joined(filters.shape(), Shape(rank, 1)))});

    // This is [N, M, kernel..., positions...], and each axis of the kernel in turn becomes one of phases.
    Expr y = split_axis(emit(Copy{}, {channels_first(products)}), 1, sub_shape(weights.shape(), 1));
    std::vector<int> order{0, 1};
    Shape shape = sub_shape(y.shape(), 0, 2);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t stride = window_.strides[axis], taps = most_taps(axis), longer = longer_phases(axis);
      const auto add_taps = [&](int64_t first_phase, int64_t phases, int64_t count) {
        Expr sum;
        for (int64_t tap = 0; tap < count; ++tap) {
          const Expr term = slice(slice(y, 2 + axis, first_phase + tap * stride, phases), 2 + rank + axis,
                                  (taps - 1 - tap) * window_.dilations[axis], length(axis));
          sum = sum ? sum + term : term;
        }
        return sum;
      };
      const Expr first = add_taps(0, longer, taps);
      y = longer == stride ? first : concat({first, add_taps(longer, stride - longer, taps - 1)}, 2 + axis);
      order.insert(order.end(), {2 + rank + axis, 2 + axis});
      shape.push_back(length(axis) * stride);
    }
    return reshape(transpose(y, order), shape);
  }

  // The weights are [groups, C / groups, M, kernel...], where each axis of the kernel before `axis` has already been
  // split into taps and phases. The result is [N, positions, phases, positions, phases..., groups * M].
  Expr from_axis(int axis, Expr weights) const {
    if (axis == window_.rank()) return convolve_together(weights);
    const int64_t stride = window_.strides[axis], taps = most_taps(axis), longer = longer_phases(axis);
    const auto convolve_phases = [&](int64_t first_phase, int64_t phases, int64_t count) {
      Builder& builder = builder_of(weights);
      const Expr starts = flip(positions(builder, count, 1), 0) * stride + first_phase;
      return from_axis(axis + 1, gather(weights, starts + builder.iota(phases), 3 + 2 * axis));
    };
    const Expr first = convolve_phases(0, longer, taps);
    if (longer == stride) return first;

    Shape shape = first.shape();
    shape[2 + 2 * axis] = stride - longer;
    const Expr rest = taps == 1 ? full(first, shape, 0) : convolve_phases(longer, stride - longer, taps - 1);
    return concat({first, rest}, 2 + 2 * axis);
  }

  Expr convolve_together(Expr weights) const {
    const int rank = window_.rank();
    Window plain = unit_window(window_.kernel);
    Shape phases, shape{x_.dim(0)};
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t taps = weights.dim(3 + 2 * axis).highest(), dilation = window_.dilations[axis];
      plain.kernel[axis] = taps;
      plain.dilations[axis] = dilation;
      plain.pads_before[axis] = (taps - 1) * dilation;
      plain.pads_after[axis] = (most_taps(axis) - 1) * dilation;
      phases.push_back(weights.dim(4 + 2 * axis));
      shape.insert(shape.end(), {length(axis), phases.back()});
    }

    // The filters are [groups, phases..., M, C / groups, taps...].
    std::vector<int> order{0};
    for (int axis = 0; axis < rank; ++axis) order.push_back(4 + 2 * axis);
    order.insert(order.end(), {2, 1});
    for (int axis = 0; axis < rank; ++axis) order.push_back(3 + 2 * axis);
    const Expr y = emit(Conv{plain, groups_}, {x_, merge_axes(transpose(weights, order), 0, rank + 2)});

    // The convolution gives [N, positions..., groups, phases..., M].
    order = {0};
    for (int axis = 0; axis < rank; ++axis) order.insert(order.end(), {1 + axis, rank + 2 + axis});
    order.insert(order.end(), {rank + 1, 2 * rank + 2});
    const Expr split = split_axis(y, rank + 1, joined(joined({groups_}, phases), {weights.dim(2)}));
    return reshape(transpose(split, order), joined(shape, {weights.dim(2) * groups_}));
  }

  Expr x_;
  Window window_;
  int64_t groups_;
};

// Computes a transposed convolution by its definition: each input is multiplied by each tap, and the product is added
// to the output that it falls on. The time is that of the products and the outputs, whatever the strides, dilations and
// pads. `window` slides over the output, whose spatial size is `lengths`. The result is channels last.
Expr scatter_products(Expr x, Expr weights, const Window& window, const Shape& lengths, int64_t groups) {
  const int rank = window.rank();
  const Expr places = Taps(builder_of(x), window, lengths).flat();
  const Dim &images = x.dim(0), &channels = weights.dim(1), &taps = places.dim(0), &inputs = places.dim(1);
  const Dim depth = floor_div(weights.dim(0), groups), planes = images * groups * channels, size = product(lengths);

  const Expr filters = transpose(reshape(weights, {groups, depth, channels, taps}), {0, 3, 2, 1});
  const Expr products =
      emit(Conv{unit_window(std::vector<int64_t>(rank, 1)), groups},
           {channels_last(x), reshape(filters, joined({groups * taps * channels, depth}, Shape(rank, 1)))});
  const Expr rows = transpose(reshape(products, {images, inputs, groups, taps, channels}), {1, 3, 0, 2, 4});
  // The products that fall into the padding go to one more row, which is then dropped.
  const Expr sums =
      emit(Scatter{ScatterFn::kAdd}, {full(x, {size + 1, planes}, 0), merge_axes(swap_axes(places, 0, 1), 0, 2),
                                      reshape(rows, {inputs * taps, planes})});
  return move_axis(reshape(slice(sums, 0, 0, size), joined(lengths, {images, groups * channels})), rank, 0);
}

Expr conv_transpose(const Operation& node) {
  const Expr x = widened(node[0]), weights = widened(node[1]);
  Window window = window_of(node, x, weights);
  const int rank = window.rank();
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  const std::vector<int64_t>&extra = node.integers("output_padding"), &wanted = node.integers("output_shape");
  expect(extra.empty() || std::ssize(extra) == rank, "'output_padding' must have {} entries", rank);
  expect(wanted.empty() || std::ssize(wanted) >= rank, "'output_shape' must have {} entries", rank);

  Shape lengths;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& size = x.dim(2 + axis);
    const Dim whole = (size - 1) * window.strides[axis] + span_of(window, axis) + (extra.empty() ? 0 : extra[axis]);
    Dim before = window.pads_before[axis], length = whole - before - window.pads_after[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      length = wanted.empty() ? size * window.strides[axis] : wanted[wanted.size() - rank + axis];
      before = floor_div(max(whole - length, 0) + (mode != "SAME_UPPER"), 2);
    }
    node.symbols().require(is_at_most(0, length), "the pads leave an output of size {}", {{length}});
    lengths.push_back(length);
    window.pads_before[axis] = before;
    window.pads_after[axis] = (size - 1) * window.strides[axis] + span_of(window, axis) - before - length;
  }

  const int64_t groups = node.positive("group", 1);
  const bool by_phases = Phases::suit(window, x);
  Expr y =
      by_phases ? Phases(x, window, groups).convolve(weights) : scatter_products(x, weights, window, lengths, groups);
  for (int axis = 0; by_phases && axis < rank; ++axis) {
    const Dim& before = window.pads_before[axis];
    y = pad(y, 1 + axis, -before, before + lengths[axis] - y.dim(1 + axis), y.scalar(0));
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

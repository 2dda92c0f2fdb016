#include "engine/compiler/onnx/operators/layers/window.h"

#include <algorithm>

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

std::vector<int64_t> per_axis(std::vector<int64_t> values, const char* name, size_t count, int64_t lowest) {
  if (values.empty()) values.assign(count, lowest);
  expect(values.size() == count, "'{}' must have {} entries", name, count);
  for (const int64_t value : values) {
    expect(value >= lowest && value <= INT32_MAX, "'{}' holds {}, but must lie between {} and 2^31 - 1", name, value,
           lowest);
  }
  return values;
}

}  // namespace

Window window_of(const Operation& node, const Shape& spatial, std::vector<int64_t> kernel) {
  const int rank = static_cast<int>(spatial.size());
  expect(!kernel.empty(), "the size of the window is missing");
  Window window{per_axis(std::move(kernel), "kernel_shape", rank, 1),
                per_axis(node.integers("strides"), "strides", rank, 1),
                per_axis(node.integers("dilations"), "dilations", rank, 1)};
  const std::string_view mode = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const std::vector<int64_t> pads = per_axis(node.integers("pads"), "pads", 2 * rank, 0);
  window.ceil_mode = mode == "NOTSET" && node.flag("ceil_mode");
  for (int axis = 0; axis < rank; ++axis) {
    Dim before = mode == "NOTSET" ? pads[axis] : 0, after = mode == "NOTSET" ? pads[rank + axis] : 0;
    if (mode.starts_with("SAME")) {
      const int64_t stride = window.strides[axis];
      const Dim total = max((ceil_div(spatial[axis], stride) - 1) * stride + span_of(window, axis) - spatial[axis], 0);
      before = floor_div(total + (mode == "SAME_LOWER"), 2);
      after = total - before;
    }
    window.pads_before.push_back(before);
    window.pads_after.push_back(after);
  }
  return window;
}

Window window_of(const Operation& node, Expr x, Expr weights) {
  expect(x.rank() >= 3 && weights.rank() == x.rank(),
         "the input and the weights must have the same rank, of 3 or more");
  std::vector<int64_t> kernel = node.integers("kernel_shape");
  kernel.resize(kernel.empty() ? 0 : x.rank() - 2);
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    if (axis == std::ssize(kernel)) kernel.push_back(node.fixed(weights.dim(2 + axis)));
    node.symbols().require(is_equal(kernel[axis], weights.dim(2 + axis)), "'kernel_shape' does not fit weights of {}",
                           {weights.shape()});
  }
  return window_of(node, sub_shape(x.shape(), 2), kernel);
}

Taps::Taps(Builder& builder, const Window& window, Shape sizes) : spatial(std::move(sizes)) {
  const int rank = window.rank();
  places = sub_shape(window.slide_over(joined(joined({1}, spatial), {1}), builder.symbols()), 1, 1 + rank);
  const Shape kernel = to_shape(window.kernel);
  for (int axis = 0; axis < rank; ++axis) {
    const Expr tap = positions(builder, kernel[axis], 2 * rank - 1 - axis) * window.dilations[axis];
    const Expr start = positions(builder, places[axis], rank - 1 - axis) * window.strides[axis];
    const Expr coordinate = tap + start - scalar_size(tap, window.pads_before[axis]);
    coordinates.push_back(reshape(broadcast(coordinate, joined(kernel, places)), {product(kernel), product(places)}));
  }
}

Expr Taps::flat(bool column_major) const {
  std::vector<int> axes = axes_from(0, static_cast<int>(spatial.size()));
  if (column_major) std::reverse(axes.begin(), axes.end());
  Expr place, inside;
  for (const int axis : axes) {
    const Expr at = coordinates[axis], size = scalar_size(at, spatial[axis]);
    const Expr fits = less_equal(0, at) & less(at, size);
    place = place ? place * size + at : at;
    inside = inside ? inside & fits : fits;
  }
  return select(inside, place, scalar_size(place, product(spatial)));
}

}  // namespace cameo::onnx

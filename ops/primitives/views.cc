#include "ops/primitives/views.h"

#include <algorithm>
#include <numeric>

#include "ops/fail.h"

namespace cameo {
namespace {

void require_sizes(const Shape& shape, Symbols& symbols) {
  for (const Dim& size : shape) symbols.require(is_at_most(0, size), "the shape {} has a negative size", {shape});
}

}  // namespace

std::vector<int> identity_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<int> inverse_order(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Types Reshape::infer(const Types& in, Symbols& symbols) const {
  require_sizes(shape, symbols);
  symbols.require(is_equal(product(in[0].shape), product(shape)), "cannot reshape {} to {}", {in[0].shape, shape});
  return {{in[0].dtype, shape}};
}

// This works from the innermost axis outwards. Axes of the input that are contiguous in memory form a run, and each run
// must be divided exactly among axes of the output.
std::optional<Layout> Reshape::view(const Shape& from, const Layout& layout) const {
  Layout result{Shape(shape.size(), 1), layout.offset};
  int target = static_cast<int>(shape.size()) - 1;
  for (int axis = static_cast<int>(from.size()) - 1; axis >= 0;) {
    if (from[axis] == 1) {
      --axis;
      continue;
    }
    const Dim stride = layout.strides[axis];
    Dim run = 1;
    for (; axis >= 0 && (from[axis] == 1 || layout.strides[axis] == stride * run); --axis) run = run * from[axis];
    // The outermost run takes all that is left, so a dense input never fails to match.
    Dim taken = 1;
    for (; target >= 0 && (axis < 0 || taken != run); --target) {
      result.strides[target] = stride * taken;
      taken = taken * shape[target];
    }
    if (axis >= 0 && taken != run) return std::nullopt;
  }
  return result;
}

Types Transpose::infer(const Types& in, Symbols&) const {
  const std::vector<int> axes = identity_order(in[0].rank());
  expect(std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()),
         "{} is not a permutation of the axes of {}", describe(order), to_string(in[0]));
  return {{in[0].dtype, permuted(in[0].shape, order)}};
}

std::optional<Layout> Transpose::view(const Shape&, const Layout& layout) const {
  return Layout{permuted(layout.strides, order), layout.offset};
}

Types Slice::infer(const Types& in, Symbols& symbols) const {
  Shape shape = in[0].shape;
  const Dim last = start + (count - 1) * step;
  const auto inside = [&](const Dim& index) { return is_at_most(0, index) * is_less(index, shape[axis]); };
  symbols.require(choose(is_less(0, count), inside(start) * inside(last), is_equal(count, 0)),
                  "a slice with the start, count and step {} does not fit {}", {{start, count, step}, shape});
  shape[axis] = count;
  return {{in[0].dtype, shape}};
}

std::optional<Layout> Slice::view(const Shape&, const Layout& layout) const {
  Layout result{layout.strides, layout.offset + start * layout.strides[axis]};
  result.strides[axis] = result.strides[axis] * step;
  return result;
}

Types Broadcast::infer(const Types& in, Symbols& symbols) const {
  const Shape& from = in[0].shape;
  require_sizes(shape, symbols);
  symbols.require(from.size() <= shape.size(), "cannot broadcast {} to {}", {from, shape});
  for (size_t back = 1; back <= from.size(); ++back) {
    const Dim& size = from[from.size() - back];
    symbols.require(max(is_equal(size, 1), is_equal(size, shape[shape.size() - back])), "cannot broadcast {} to {}",
                    {from, shape});
  }
  return {{in[0].dtype, shape}};
}

std::optional<Layout> Broadcast::view(const Shape& from, const Layout& layout) const {
  Layout result{Shape(shape.size(), 0), layout.offset};
  const size_t added = shape.size() - from.size();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim repeated = from[axis] == shape[added + axis] ? 0 : is_equal(from[axis], 1);
    result.strides[added + axis] = choose(repeated, 0, layout.strides[axis]);
  }
  return result;
}

}  // namespace cameo

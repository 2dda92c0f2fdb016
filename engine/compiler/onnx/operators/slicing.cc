#include "engine/compiler/onnx/operators/slicing.h"

#include <algorithm>

#include "engine/compiler/onnx/operators/media/sampling.h"
#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

// No axis is this long, so larger bounds and steps can be cut down to where arithmetic on them cannot overflow.
constexpr int64_t kFar = int64_t{1} << 50;

// Exporters write "to the end" as some large number. The smallest seen is 10^7 (Paddle).
constexpr int64_t kToTheEnd = 10'000'000;

// Returns a bound of a slice as a position in [lowest, length + lowest]. Computed bounds nearly always lie on the axis,
// and assuming so keeps the sizes that follow simple enough to be recognised as equal.
Dim position_of(Dim bound, const Dim& length, int64_t lowest, Symbols& symbols) {
  Dim highest = length + lowest;
  if (const auto value = bound.constant()) {
    bound = std::clamp(*value, -kFar, kFar);
    if (*value >= kToTheEnd && symbols.assume(is_at_most(length, bound))) return highest;
    if (*value <= -kToTheEnd && symbols.assume(is_less(length, -bound))) return lowest;
    const Dim place = *value < 0 ? bound + length : bound;
    return *value < 0 ? max(place, lowest) : min(place, highest);
  }
  const Dim negative = is_less(bound, 0);
  Dim place = bound.highest() <= 0 && symbols.assume(negative) ? bound + length
              : symbols.assume(1 - negative)                   ? bound
                                                               : choose(negative, bound + length, bound);
  if (symbols.assume(is_at_most(lowest, place)) && symbols.assume(is_at_most(place, highest))) return place;
  return symbols.bounded(min(max(place, lowest), highest));
}

Expr slice_axes(const Operation& node) {
  Expr x = node[0];
  const std::vector<int64_t> given = node.integers("axes", 3);
  std::vector<int64_t> steps = node.integers("steps", 4);
  const Shape starts = node.sizes("starts", 1), ends = node.sizes("ends", 2);
  const int count = static_cast<int>(starts.size());
  const std::vector<int> axes = given.empty() ? axes_from(0, std::min(count, x.rank())) : checked_axes(given, x.rank());
  if (steps.empty()) steps.assign(count, 1);
  expect(std::ssize(ends) == count && std::ssize(axes) == count && std::ssize(steps) == count,
         "the starts, ends, axes and steps must have the same length, which must not exceed the input's rank");

  Symbols& symbols = node.symbols();
  for (int i = 0; i < count; ++i) {
    expect(steps[i] != 0, "a step must not be 0");
    const int64_t step = std::clamp(steps[i], -kFar, kFar), lowest = step < 0 ? -1 : 0;
    const Dim length = x.dim(axes[i]);
    Dim start = position_of(starts[i], length, lowest, symbols);
    if (step < 0) start = min(max(start, 0), length - 1);
    const Dim end = position_of(ends[i], length, lowest, symbols);
    Dim distance = step < 0 ? start - end : end - start;
    if ((starts[i].constant() && ends[i].constant()) || !symbols.assume(is_at_most(0, distance)))
      distance = max(distance, 0);
    const Dim taken = symbols.bounded(ceil_div(distance, std::abs(step)));
    x = slice(x, axes[i], start, taken, taken.highest() <= 1 ? 1 : step);
  }
  return x;
}

Exprs lower_split(const Operation& node) {
  const Expr x = node[0];
  const int axis = node.axis(x.rank(), 0), count = node.output_count();
  expect(count > 0 && node.integer("num_outputs", count) == count, "'num_outputs' must be the number of outputs");
  Shape sizes = node.sizes("split", 1);
  if (sizes.empty()) {
    const Dim piece = ceil_div(x.dim(axis), count);
    sizes.assign(count, piece);
    if (node.opset() >= 18) sizes.back() = x.dim(axis) - piece * (count - 1);
  }
  expect(std::ssize(sizes) == count, "there are {} sizes for {} outputs", sizes.size(), count);
  return split(x, axis, sizes);
}

Expr concatenate(const Operation& node) {
  const int rank = node[0].rank();
  return concat(node.inputs(), node.opset() < 4 ? node.axis(rank, 1) : node.axis(rank));
}

// Pads an axis with its own entries, as the modes "edge", "reflect" and "wrap" do. Any cropping comes first.
Expr pad_from_within(Expr x, int axis, const Dim& before, const Dim& after, Outside mode) {
  x = pad(x, axis, min(before, 0), min(after, 0), {});
  const Dim length = x.dim(axis);
  const auto margin = [&](const Dim& start, const Dim& amount, const Dim& mirrored_start) {
    if (mode == Outside::kReflect && amount.constant() && x.emitter().symbols().assume(is_less(amount, length))) {
      return slice(x, axis, mirrored_start, amount, -1);
    }
    const Expr steps = positions(builder_of(x), max(amount, 0));
    return gather(x, fold_inside(steps + scalar_size(steps, start), length, mode), axis);
  };
  Exprs parts{x};
  if (before.highest() > 0) parts.insert(parts.begin(), margin(-before, before, before));
  if (after.highest() > 0) parts.push_back(margin(length, after, length - 2));
  return concat(parts, axis);
}

Expr pad_axes(const Operation& node) {
  Expr x = node[0];
  const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const std::vector<int> axes =
      node.optional(3) ? checked_axes(node.constant_integers(3), x.rank()) : axes_from(0, x.rank());
  const Shape pads = node.sizes(node.has("paddings") ? "paddings" : "pads", 1);
  expect(pads.size() == 2 * axes.size(), "there must be {} pads", 2 * axes.size());
  Expr filler =
      node.has("value") ? x.scalar(node.real("value")) : node.builder().constant(Tensor::zeros(x.dtype(), {}));
  if (node.optional(2) && product(node[2].shape()) != 0) filler = node.scalar(2);

  for (int i = static_cast<int>(axes.size()) - 1; i >= 0; --i) {
    const Dim &before = pads[i], &after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    const Outside outside = mode == "edge" ? Outside::kEdge : mode == "wrap" ? Outside::kWrap : Outside::kReflect;
    x = mode == "constant" ? pad(x, axes[i], before, after, filler)
                           : pad_from_within(x, axes[i], before, after, outside);
  }
  return x;
}

Expr center_crop_pad(const Operation& node) {
  Expr x = node[0];
  const std::vector<int> axes =
      node.has("axes") ? checked_axes(node.integers("axes"), x.rank()) : axes_from(0, x.rank());
  const Shape wanted = node.shape(1);
  expect(wanted.size() == axes.size(), "the shape must have {} entries", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = wanted[i] - x.dim(axes[i]);
    const Dim before = floor_div(growth + is_less(growth, 0), 2);  // This rounds toward zero.
    x = pad(x, axes[i], before, growth - before, node.builder().constant(Tensor::zeros(x.dtype(), {})));
  }
  return x;
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", center_crop_pad, "axes"},       {"Concat", concatenate, "axis"},
    {"Pad", pad_axes, "mode paddings pads value"},    {"Slice", slice_axes, "axes ends starts"},
    {"Split", lower_split, "axis num_outputs split"},
};

}  // namespace

Exprs split(Expr x, int axis, const Shape& sizes) {
  Symbols& symbols = x.emitter().symbols();
  Dim total = 0;
  for (const Dim& size : sizes) total = symbols.bounded(total + size);
  symbols.require(is_equal(total, x.dim(axis)), "pieces of {} do not add up to an axis of {}", {sizes, {x.dim(axis)}});
  Exprs pieces;
  Dim start = 0;
  for (const Dim& size : sizes) {
    pieces.push_back(slice(x, axis, start, size));
    start = symbols.bounded(start + size);
  }
  return pieces;
}

Family slicing_operators() { return {"Slicing and joining", "", kOperators}; }

}  // namespace cameo::onnx

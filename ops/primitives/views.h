#pragma once

#include "ops/op.h"

namespace cameo {

// Views move no data: they read their input's buffer through other strides.

struct Reshape {
  static constexpr OpInfo kInfo{"Reshape", OpClass::kView};
  Shape shape;  // Unlike in ONNX, 0 and -1 have no special meaning here.

  auto attributes() const { return std::tie(shape); }
  Types infer(const Types& in, Symbols& symbols) const;
  std::optional<Layout> view(const Shape& from, const Layout& layout) const;
};

// Axis i of the output is axis order[i] of the input.
struct Transpose {
  static constexpr OpInfo kInfo{"Transpose", OpClass::kView};
  std::vector<int> order;

  auto attributes() const { return std::tie(order); }
  Types infer(const Types& in, Symbols& symbols) const;
  std::optional<Layout> view(const Shape& from, const Layout& layout) const;
};

// Takes `count` entries of one axis, which begin at `start` and are `step` apart. Nothing is clamped, so they must all
// exist.
struct Slice {
  static constexpr OpInfo kInfo{"Slice", OpClass::kView};
  int axis;
  Dim start;
  Dim count;
  Dim step = 1;

  auto attributes() const { return std::tie(axis, start, count, step); }
  Types infer(const Types& in, Symbols& symbols) const;
  std::optional<Layout> view(const Shape& from, const Layout& layout) const;
};

// Repeats axes of size 1, and adds leading axes, to give exactly `shape`.
struct Broadcast {
  static constexpr OpInfo kInfo{"Broadcast", OpClass::kView};
  Shape shape;

  auto attributes() const { return std::tie(shape); }
  Types infer(const Types& in, Symbols& symbols) const;
  std::optional<Layout> view(const Shape& from, const Layout& layout) const;
};

template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int>& order) {
  std::vector<T> result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[i] = items[order[i]];
  return result;
}

std::vector<int> identity_order(int rank);
std::vector<int> inverse_order(const std::vector<int>& order);

}  // namespace cameo

#pragma once

#include "engine/compiler/onnx/operation.h"
#include "ops/primitives/contraction.h"

namespace cameo::onnx {

// The window that a node's attributes describe (strides, dilations, pads, auto_pad, ceil_mode), over these sizes.
Window window_of(const Operation& node, const Shape& spatial, std::vector<int64_t> kernel);

// The same for a convolution of x, [N, C, spatial...], by weights, [M, C / groups, kernel...].
Window window_of(const Operation& node, Expr x, Expr weights);

// The length that the window covers on an axis.
inline int64_t span_of(const Window& window, int axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

// Where each tap of a window falls at each of its positions, for the operators that have no kernel of their own.
struct Taps {
  Taps(Builder& builder, const Window& window, Shape sizes);

  // As a flat position, or, for a tap in the padding, one past the last.
  Expr flat(bool column_major = false) const;

  Shape spatial;
  Shape places;       // how many positions the window takes on each axis
  Exprs coordinates;  // for each axis, int64 [taps, positions]
};

}  // namespace cameo::onnx

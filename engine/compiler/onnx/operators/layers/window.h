#pragma once

#include "engine/compiler/onnx/operation.h"
#include "ops/primitives/contraction.h"

namespace cameo::onnx {

// Returns the window that a node's attributes describe (strides, dilations, pads, auto_pad, ceil_mode), over these
// sizes.
Window window_of(const Operation& node, const Shape& spatial, std::vector<int64_t> kernel);

// Returns the window of a convolution of x, [N, C, spatial...], by weights, [M, C / groups, kernel...].
Window window_of(const Operation& node, Expr x, Expr weights);

// Returns the length that the window covers on an axis.
inline int64_t span_of(const Window& window, int axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

// Taps computes where each tap (kernel element) of a window falls at each of the window's positions, like the indices
// of im2col. It serves the operators that have no kernel of their own.
struct Taps {
  Taps(Builder& builder, const Window& window, Shape sizes);

  // Returns each tap's flat position in the input. A tap in the padding gets the position one past the last.
  Expr flat(bool column_major = false) const;

  Shape spatial;
  Shape places;       // This is how many positions the window takes on each axis.
  Exprs coordinates;  // Each axis has an int64 tensor [taps, positions].
};

}  // namespace cameo::onnx

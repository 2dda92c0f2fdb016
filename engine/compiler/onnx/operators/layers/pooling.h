#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// ONNX's AveragePool of x, [N, C, spatial...], with the node's attributes.
Expr average_pool(const Operation& node, Expr x);

// Likewise, but every sum is divided by the size of the window, even where `ceil_mode` lets that overhang the padding.
Expr mean_of_whole_windows(const Operation& node, Expr x);

// Over all the spatial axes, which stay with size 1.
Expr global_pool(ReduceFn fn, Expr x);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Computes ONNX's AveragePool of x, [N, C, spatial...], with the node's attributes.
Expr average_pool(const Operation& node, Expr x);

// Works like average_pool(), but divides every sum by the size of the whole window, even where `ceil_mode` lets the
// window reach past the padding.
Expr mean_of_whole_windows(const Operation& node, Expr x);

// Reduces over all the spatial axes, which stay with size 1.
Expr global_pool(ReduceFn fn, Expr x);

}  // namespace cameo::onnx

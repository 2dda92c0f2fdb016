#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Computes ONNX's Conv of these operands, with the node's attributes. `bias` may be null.
Expr convolve(const Operation& node, Expr x, Expr weights, Expr bias);

}  // namespace cameo::onnx

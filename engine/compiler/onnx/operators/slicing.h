#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// Splits an axis into consecutive pieces, whose sizes must add up to its length.
Exprs split(Expr x, int axis, const Shape& sizes);

}  // namespace cameo::onnx

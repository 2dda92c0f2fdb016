#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// Consecutive pieces of an axis, whose sizes must add up to it.
Exprs split(Expr x, int axis, const Shape& sizes);

}  // namespace cameo::onnx

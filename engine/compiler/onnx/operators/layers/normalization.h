#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// Computes a layer norm if `centered`, and otherwise an RMS norm, over the axes from `axis` on. `bias` may be null. The
// result has the type of `scale`.
Expr normalize(Expr x, int axis, Expr scale, Expr bias, bool centered, double epsilon);

}  // namespace cameo::onnx

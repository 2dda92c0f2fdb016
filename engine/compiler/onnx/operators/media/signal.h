#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// PyTorch exports atan2(y, x) for x < 0 as Where(y > 0, atan(y / x) + pi, atan(y / x) - pi). At y = 0 that is -pi,
// although PyTorch's own is +pi, and in the spectrum of a real signal y is exactly 0 in the first and the middle bin.
// Given the inputs of a Where, this returns the condition to use: y >= 0 in that one case, and otherwise its own.
Expr mend_phase_condition(Expr condition, Expr then, Expr otherwise);

}  // namespace cameo::onnx

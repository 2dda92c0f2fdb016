#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Lowers ONNX's Gemm.
Expr gemm(const Operation& node);

// Works like numpy.matmul, so either operand may be a vector.
Expr matmul_any_rank(Expr a, Expr b);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// ONNX's Gemm.
Expr gemm(const Operation& node);

// As numpy.matmul, where either side may be a vector.
Expr matmul_any_rank(Expr a, Expr b);

}  // namespace cameo::onnx

#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// As numpy.matmul, where either side may be a vector.
Expr matmul_any_rank(Expr a, Expr b);

}  // namespace cameo::onnx

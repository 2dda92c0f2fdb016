#pragma once

#include <string_view>

#include "ops/expr.h"

namespace cameo::onnx {

// Computes numpy.einsum with transposes, sums and matrix products. Operands are contracted from left to right.
Expr einsum(std::string_view equation, const Exprs& operands);

}  // namespace cameo::onnx

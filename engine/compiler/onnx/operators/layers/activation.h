#pragma once

#include <string_view>

#include "ops/expr.h"

namespace cameo::onnx {

// A function of one value and up to two parameters: an operator of its own, or named by a recurrent or fused layer.
struct NamedActivation {
  std::string_view name;
  Expr (*apply)(Expr x, double alpha, double beta);
  int parameters = 0;
  float alpha = 0;  // the defaults
  float beta = 0;
};

// Ignores case. Throws for an unknown name.
const NamedActivation& find_activation(std::string_view name);

Expr log_softmax(Expr x, int axis);

}  // namespace cameo::onnx

#pragma once

#include <string_view>

#include "ops/expr.h"

namespace cameo::onnx {

// This is an activation function with up to two parameters. It may be an operator of its own, or be named in an
// attribute of a recurrent or fused layer.
struct NamedActivation {
  std::string_view name;
  Expr (*apply)(Expr x, double alpha, double beta);
  int parameters = 0;
  float alpha = 0;  // `alpha` and `beta` are the parameters' defaults.
  float beta = 0;
};

// Looks up an activation by name, ignoring case. Throws if the name is unknown.
const NamedActivation& find_activation(std::string_view name);

Expr log_softmax(Expr x, int axis);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Integers, and the scale and zero point that make them real numbers.
struct Quantized {
  Expr values;
  Expr scale;
  Expr zero;  // null for 0
};

// The inputs from `first` on, in the order above.
Quantized quantized_input(const Operation& node, int first);

// With the scale and the zero point that suit x.
Quantized quantize_dynamically(Expr x);

// The parameters must already broadcast against x.
Expr dequantize(const Quantized& x);
Expr quantize(Expr x, Expr scale, Expr zero);

// A parameter with one entry, or one for each entry or block along an axis, shaped to broadcast against x.
Expr spread_along(Expr parameter, Expr x, int64_t axis, int64_t block_size = 0);

// The matrix product in float32, from exact integer sums. Vectors of parameters go along the rows of a and along the
// columns of b.
Expr multiply(const Quantized& a, const Quantized& b);

Expr quantize_linear(const Operation& node);
Expr dequantize_linear(const Operation& node);

}  // namespace cameo::onnx

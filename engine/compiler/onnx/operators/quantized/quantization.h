#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// A Quantized holds integers, with the scale and zero point that turn them into real numbers.
struct Quantized {
  Expr values;
  Expr scale;
  Expr zero;  // A null zero point stands for 0.
};

// Reads the values, the scale and the zero point from the three inputs that start at `first`.
Quantized quantized_input(const Operation& node, int first);

// Quantizes x with a scale and a zero point that are computed from its range.
Quantized quantize_dynamically(Expr x);

// The parameters must already broadcast against x.
Expr dequantize(const Quantized& x);
Expr quantize(Expr x, Expr scale, Expr zero);

// Shapes a scale or zero point to broadcast against x. The parameter has one entry in all, or one for each entry or
// block along `axis`.
Expr spread_along(Expr parameter, Expr x, int64_t axis, int64_t block_size = 0);

// Computes the matrix product in float32, from exact integer sums. A scale or zero point that is a vector has an entry
// for each row of `a`, or for each column of `b`.
Expr multiply(const Quantized& a, const Quantized& b);

Expr quantize_linear(const Operation& node);
Expr dequantize_linear(const Operation& node);

}  // namespace cameo::onnx

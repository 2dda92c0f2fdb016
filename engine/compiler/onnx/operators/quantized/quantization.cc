#include "engine/compiler/onnx/operators/quantized/quantization.h"

#include "engine/compiler/onnx/operators/layers/window.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/quantized.h"

namespace cameo::onnx {
namespace {

bool is_single(Expr parameter) { return product(parameter.shape()) == 1; }

Expr or_zero(Expr zero, Expr like) { return zero ? zero : like.scalar(0); }

// Returns the type to compute in for a scale of this type. Scales may also be integers or bare exponents.
DType arithmetic_type(DType dtype) { return is_float(dtype) && size_of(dtype) > 1 ? dtype : DType::kFloat32; }

Expr spread_as_node_says(const Operation& node, Expr parameter) {
  return spread_along(parameter, node[0], node.integer("axis", 1), node.integer("block_size", 0));
}

Expr for_rows(Expr parameter) {
  return is_single(parameter) ? reshape(parameter, {}) : parameter.rank() == 1 ? unsqueeze(parameter, 1) : parameter;
}

Expr for_columns(Expr parameter) { return is_single(parameter) ? reshape(parameter, {}) : parameter; }

// Returns the integer product's sums in `dtype`, which is int32 or float32.
Expr sums_of(const IntegerProduct& op, const Exprs& inputs, DType dtype) {
  return dtype == DType::kInt32 ? emit(op, inputs) : op.real_sums(inputs);
}

// Works like numpy.matmul, so either operand may be a vector.
Expr integer_matmul(const Quantized& a, const Quantized& b, DType dtype) {
  expect(a.values.rank() > 0 && b.values.rank() > 0, "a matrix product takes no scalars");
  const bool a_is_vector = a.values.rank() == 1, b_is_vector = b.values.rank() == 1;
  Expr y = sums_of({},
                   {a_is_vector ? unsqueeze(a.values, 0) : a.values, for_rows(or_zero(a.zero, a.values)),
                    b_is_vector ? unsqueeze(b.values, 1) : b.values, for_columns(or_zero(b.zero, b.values))},
                   dtype);
  if (a_is_vector) y = squeeze(y, y.rank() - 2);
  return b_is_vector ? squeeze(y, y.rank() - 1) : y;
}

// The result has its channels last.
Expr integer_conv(const Operation& node, const Quantized& x, const Quantized& weights, DType dtype) {
  const Conv conv{window_of(node, x.values, weights.values), node.positive("group", 1)};
  return sums_of({conv},
                 {channels_last(x.values), reshape(or_zero(x.zero, x.values), {}), weights.values,
                  spread_along(or_zero(weights.zero, weights.values), weights.values, 0)},
                 dtype);
}

Expr matmul_integer(const Operation& node) {
  return integer_matmul({.values = node[0], .zero = node.optional(2)}, {.values = node[1], .zero = node.optional(3)},
                        DType::kInt32);
}

Expr conv_integer(const Operation& node) {
  return channels_first(integer_conv(node, {.values = node[0], .zero = node.optional(2)},
                                     {.values = node[1], .zero = node.optional(3)}, DType::kInt32));
}

Expr qlinear_matmul(const Operation& node) {
  return quantize(multiply(quantized_input(node, 0), quantized_input(node, 3)), for_rows(node[6]), for_rows(node[7]));
}

Expr qlinear_conv(const Operation& node) {
  const Expr scale = node.scalar(1) * for_columns(node[4]);
  Expr y = integer_conv(node, quantized_input(node, 0), quantized_input(node, 3), DType::kFloat32) * scale;
  if (node.optional(8)) y = y + cast(node[8], DType::kFloat32) * scale;
  return channels_first(quantize(y, node.scalar(6), node.scalar(7)));
}

Exprs dynamic_quantize_linear(const Operation& node) {
  const auto [values, scale, zero] = quantize_dynamically(node[0]);
  return {values, scale, zero};
}

constexpr Operator kOperators[] = {
    {"ConvInteger", conv_integer, "auto_pad dilations group kernel_shape pads strides"},
    {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
};

}  // namespace

Quantized quantized_input(const Operation& node, int first) {
  return {node[first], node[first + 1], node.optional(first + 2)};
}

Quantized quantize_dynamically(Expr x) {
  const Exprs fit = builder_of(x).emit(FitQuantization{}, {x});
  return {quantize(x, fit[0], fit[1]), fit[0], fit[1]};
}

Expr dequantize(const Quantized& x) {
  return emit(Dequantize{}, {x.values, for_columns(x.scale), for_columns(or_zero(x.zero, x.values))});
}

Expr quantize(Expr x, Expr scale, Expr zero) {
  return emit(Quantize{}, {x, for_columns(cast(scale, x.dtype())), for_columns(zero)});
}

Expr spread_along(Expr parameter, Expr x, int64_t axis, int64_t block_size) {
  if (is_single(parameter)) return reshape(parameter, {});
  const int along = x.rank() == 1 && block_size == 0 ? 0 : checked_axis(axis, x.rank());
  if (block_size == 0) {
    expect(parameter.rank() == 1, "without a block size, scales and zero points must be scalars or vectors");
    return reshape(parameter, joined(parameter.shape(), Shape(x.rank() - 1 - along, 1)));
  }
  expect(block_size > 0 && parameter.rank() == x.rank(), "blocks need a positive size, and parameters of rank {}",
         x.rank());
  const Dim& length = x.dim(along);
  x.emitter().symbols().require(is_equal(parameter.dim(along), ceil_div(length, block_size)),
                                "the parameters {} do not fit {} in blocks of {}",
                                {parameter.shape(), x.shape(), {block_size}});
  return slice(repeat(parameter, along, min(block_size, length)), along, 0, length);
}

Expr multiply(const Quantized& a, const Quantized& b) {
  const Expr scale = for_rows(cast(a.scale, DType::kFloat32)) * for_columns(cast(b.scale, DType::kFloat32));
  return integer_matmul(a, b, DType::kFloat32) * scale;
}

Expr quantize_linear(const Operation& node) {
  const DType precision = arithmetic_type(node.dtype("precision", node[1].dtype()));
  const DType to = node.dtype("output_dtype", node.optional(2) ? node[2].dtype() : DType::kUint8);
  const Expr zero = node.optional(2) ? node[2] : node.builder().constant(Tensor::zeros(to, {}));
  expect(zero.dtype() == to, "the zero point must be of the output's type, {}", name_of(to));
  const Expr y = emit(
      Quantize{node.flag("saturate", true)},
      {cast(node[0], precision), spread_as_node_says(node, cast(node[1], precision)), spread_as_node_says(node, zero)});
  return reshape(y, node[0].shape());
}

Expr dequantize_linear(const Operation& node) {
  const Expr scale = cast(node[1], arithmetic_type(node.dtype("output_dtype", node[1].dtype())));
  const Expr zero = spread_as_node_says(node, or_zero(node.optional(2), node[0]));
  return reshape(dequantize({node[0], spread_as_node_says(node, scale), zero}), node[0].shape());
}

Family quantization_operators() { return {"Quantization", "", kOperators}; }

}  // namespace cameo::onnx

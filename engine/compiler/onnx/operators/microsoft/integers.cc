// This file lowers the com.microsoft operators that ONNX Runtime's quantizer writes into 8-bit models.

#include "engine/compiler/onnx/operators/checks.h"
#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/layers/pooling.h"
#include "engine/compiler/onnx/operators/layers/recurrent.h"
#include "engine/compiler/onnx/operators/quantized/quantization.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/views.h"

namespace cameo::onnx {
namespace {

// One scale and zero point serve the whole tensor.
Quantized uniform_input(const Operation& node, int first) {
  return {node[first], node.scalar(first + 1), node.optional(first + 2) ? node.scalar(first + 2) : Expr()};
}

Expr real_input(const Operation& node, int first) { return dequantize(uniform_input(node, first)); }

// Quantizes y by the scale at input `first` and the optional zero point after it. Without a zero point, the result has
// the type of input 0.
Expr requantize(const Operation& node, Expr y, int first) {
  return quantize(y, node.scalar(first), node.optional(first + 1) ? node.scalar(first + 1) : node[0].scalar(0));
}

template <BinaryFn kFn>
Expr arithmetic(const Operation& node) {
  return requantize(node, binary(kFn, real_input(node, 0), real_input(node, 3)), 6);
}

Expr quantized_sigmoid(const Operation& node) { return requantize(node, sigmoid(real_input(node, 0)), 3); }

Expr leaky_relu(const Operation& node) {
  return requantize(node, find_activation("LeakyRelu").apply(real_input(node, 0), node.real("alpha", 0.01f), 0), 3);
}

// QLinearSoftmax has the meaning of the Softmax that it replaced, whose opset it records in an attribute.
Expr softmax(const Operation& node) {
  const Expr x = real_input(node, 0);
  const int axis = node.axis(x.rank(), -1);
  const Expr y = emit(Softmax{axis}, {node.integer("opset") < 13 ? merge_axes(x, axis, x.rank()) : x});
  return requantize(node, reshape(y, x.shape()), 3);
}

// Unlike in AveragePool, what `ceil_mode` adds beyond the padding counts as padding.
Expr mean_of_windows(const Operation& node, Expr x) {
  if (!node.flag("ceil_mode")) return average_pool(node, x);
  if (node.text("auto_pad", "") == "VALID") {
    const std::vector<int64_t>&kernel = node.integers("kernel_shape"), &strides = node.integers("strides");
    for (size_t i = 0; i < std::min({kernel.size(), strides.size(), x.shape().size() - 2}); ++i) {
      node.symbols().require(is_equal(floor_mod(x.shape()[2 + i] - kernel[i], strides[i]), 0),
                             "with 'ceil_mode' and VALID padding, ONNX Runtime and its schema give an input of {} "
                             "different numbers of windows; use 'pads'",
                             {x.shape()});
    }
  }
  return node.flag("count_include_pad") ? mean_of_whole_windows(node, x) : average_pool(node, x);
}

Expr mean_pool(const Operation& node) {
  const bool last = node.flag("channels_last");
  expect(node[0].rank() >= 3, "the input must have rank 3 or more");
  const Expr x = last ? channels_first(real_input(node, 0)) : real_input(node, 0);
  const Expr y = node.op() == "QLinearAveragePool" ? mean_of_windows(node, x) : global_pool(ReduceFn::kMean, x);
  return requantize(node, last ? channels_last(y) : y, 3);
}

Expr concatenate(const Operation& node) {
  Exprs parts;
  for (int first = 2; first < node.input_count(); first += 3) parts.push_back(real_input(node, first));
  return quantize(concat(parts, node.axis(node[2].rank())), node.scalar(0), node.scalar(1));
}

Expr where(const Operation& node) {
  return quantize(select(node[0], real_input(node, 1), real_input(node, 4)), node.scalar(7), node.scalar(8));
}

Expr quantized_gemm(const Operation& node) {
  Quantized a = uniform_input(node, 0), b = quantized_input(node, 3);
  a.values = node.flag("transA") ? swap_axes(node.of_rank(0, 2), 0, 1) : node.of_rank(0, 2);
  b.values = node.flag("transB") ? swap_axes(node.of_rank(3, 2), 0, 1) : node.of_rank(3, 2);
  a.scale = a.scale * node.real("alpha", 1);
  Expr y = multiply(a, b);
  if (node.optional(6)) y = y + cast(node[6], DType::kFloat32) * (a.scale * b.scale);
  return node.optional(7) ? requantize(node, y, 7) : y;
}

Expr with_bias(Expr y, Expr bias) {
  if (!bias) return y;
  const Dim columns = y.rank() > 0 ? y.dim(-1) : 1;
  return y + widened(with_shape(bias, {columns}, "the bias has the shape {} but must have {}"));
}

// Both scales broadcast against the product, as in the Mul that was fused. So they may come in either order, and a
// vector goes along the columns in both places.
Expr matmul_to_float(const Operation& node) {
  Quantized a{node[0], node[2], node.optional(4) ? node.scalar(4) : Expr()}, b{node[1], node[3], node.optional(5)};
  if (a.scale.rank() == 1) {
    b.scale = widened(a.scale) * widened(b.scale);
    a.scale = b.scale.scalar(1);
  }
  return cast(with_bias(multiply(a, b), node.optional(6)), node[2].dtype());
}

Expr dynamic_matmul(const Operation& node) {
  return with_bias(multiply(quantize_dynamically(node[0]), quantized_input(node, 1)), node.optional(4));
}

// Only the weights are quantized here. ONNX Runtime quantizes the input and each step's state too, and so loses more.
Exprs dynamic_lstm(const Operation& node) {
  // The weights are dequantized and folded now, since the loop over the steps would otherwise take them as an input.
  const auto now = [&](const Op& op, const Exprs& inputs) {
    return can_fold(op, values_of(inputs)) ? node.builder().fold(op, values_of(inputs))[0] : emit(op, inputs);
  };
  const auto weights = [&](int index, int parameters) {
    const auto per_gate = [&](int input) {
      const Expr values = node.of_rank_at_least(input, 1);
      return now(Cast{DType::kFloat32},
                 {now(Reshape{{values.dim(0), product(sub_shape(values.shape(), 1)), 1}}, {values})});
    };
    const Expr levels = now(Cast{DType::kFloat32}, {now(Transpose{{0, 2, 1}}, {node.of_rank(index, 3)})});
    return now(Binary{BinaryFn::kMul},
               {now(Binary{BinaryFn::kSub}, {levels, per_gate(parameters + 1)}), per_gate(parameters)});
  };
  Exprs outputs = recurrent_layer(node, Cell::kLstm, weights(1, 8), weights(2, 10));
  // A row with no steps ends with states of zeros, whatever it began with.
  if (node.optional(4)) {
    for (const int i : {1, 2}) outputs[i] = select(equal(unsqueeze(node.of_rank(4, 1), 1), 0), 0, outputs[i]);
  }
  return outputs;
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", dequantize_linear, "axis"},
    {"DynamicQuantizeLSTM", dynamic_lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul", dynamic_matmul},
    {"MatMulIntegerToFloat", matmul_to_float},
    {"QGemm", quantized_gemm, "alpha transA transB"},
    {"QLinearAdd", arithmetic<BinaryFn::kAdd>},
    {"QLinearAveragePool", mean_pool, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", concatenate, "axis"},
    {"QLinearGlobalAveragePool", mean_pool, "channels_last"},
    {"QLinearLeakyRelu", leaky_relu, "alpha"},
    {"QLinearMul", arithmetic<BinaryFn::kMul>},
    {"QLinearSigmoid", quantized_sigmoid},
    {"QLinearSoftmax", softmax, "axis opset"},
    {"QLinearWhere", where},
    {"QuantizeLinear", quantize_linear, "axis"},
};

}  // namespace

Family integer_layer_operators() { return {"8-bit layers", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

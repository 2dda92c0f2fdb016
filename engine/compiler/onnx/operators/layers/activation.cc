#include "engine/compiler/onnx/operators/layers/activation.h"

#include <algorithm>
#include <cctype>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/activation.h"
#include "ops/composites/normalize.h"

namespace cameo::onnx {
namespace {

Expr expm1(Expr x) { return unary(UnaryFn::kExpm1, x); }
Expr elu(Expr x, double alpha) { return select(less(x, 0), expm1(x) * alpha, x); }
Expr softplus(Expr x) { return maximum(x, 0) + unary(UnaryFn::kLog1p, exp(-abs(x))); }
Expr hard_sigmoid(Expr x, double alpha, double beta) { return minimum(maximum(x * alpha + beta, 0), 1); }
Expr swish(Expr x, double alpha) {
  return alpha == 1 ? emit(Activation{ActivationFn::kSilu}, {x}) : x * sigmoid(x * alpha);
}

constexpr NamedActivation kActivations[] = {
    {"Affine", [](Expr x, double a, double b) { return x * a + b; }, 2, 1, 0},
    {"Celu", [](Expr x, double a, double) { return select(less(x, 0), expm1(x / a) * a, x); }, 1, 1},
    {"Elu", [](Expr x, double a, double) { return elu(x, a); }, 1, 1},
    {"HardSigmoid", hard_sigmoid, 2, 0.2f, 0.5f},
    {"HardSwish", [](Expr x, double, double) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }},
    {"LeakyRelu", [](Expr x, double a, double) { return select(less(x, 0), x * a, x); }, 1, 0.01f},
    {"Mish", [](Expr x, double, double) { return x * tanh(softplus(x)); }},
    {"ParametricSoftplus", [](Expr x, double a, double b) { return softplus(x * b) * a; }, 2, 1, 1},
    {"Relu", [](Expr x, double, double) { return maximum(x, 0); }},
    {"ScaledTanh", [](Expr x, double a, double b) { return tanh(x * b) * a; }, 2, 1, 1},
    {"Selu", [](Expr x, double a, double gamma) { return elu(x, a) * gamma; }, 2, 1.67326319f, 1.05070102f},
    {"Sigmoid", [](Expr x, double, double) { return sigmoid(x); }},
    {"Softplus", [](Expr x, double, double) { return softplus(x); }},
    {"Softsign", [](Expr x, double, double) { return x / (abs(x) + 1); }},
    {"Swish", [](Expr x, double a, double) { return swish(x, a); }, 1, 1},
    {"Tanh", [](Expr x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](Expr x, double a, double) { return select(less(a, x), x, 0); }, 1, 1},
};

Expr activation(const Operation& node) {
  const NamedActivation& function = find_activation(node.op());
  const Expr y = function.apply(widened(node[0]), node.real("alpha", function.alpha), node.real("beta", function.beta));
  return cast(y, node[0].dtype());
}

Expr selu(const Operation& node) {
  const NamedActivation& function = find_activation("Selu");
  const bool first = node.opset() < 6;
  const double alpha = node.real("alpha", first ? 1.6732f : function.alpha);
  const double gamma = node.real("gamma", first ? 1.0507f : function.beta);
  return cast(function.apply(widened(node[0]), alpha, gamma), node[0].dtype());
}

Expr prelu(const Operation& node) {
  const Expr x = node[0];
  return select(less(x, 0), x * (node.opset() < 7 ? per_channel(node[1], x.rank()) : node[1]), x);
}

Expr shrink(const Operation& node) {
  const Expr x = as_real(node[0]);
  const double bias = node.real("bias", 0), lambda = node.real("lambd", 0.5);
  return cast(select(less(x, -lambda), x + bias, select(less(lambda, x), x - bias, 0)), node[0].dtype());
}

Expr gelu_of(const Operation& node, Expr x) {
  const bool exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return emit(Activation{exact ? ActivationFn::kGelu : ActivationFn::kGeluTanh}, {x});
}

Expr gated(const Operation& node) {
  const Expr gate = widened(node[0]), value = widened(node.of_rank(1, gate.rank()));
  for (int axis = 0; axis < gate.rank(); ++axis) {
    node.symbols().require(is_equal(gate.dim(axis), value.dim(axis)), "the shapes {} and {} must be equal",
                           {gate.shape(), value.shape()});
  }
  return cast((node.op() == "GeGLU" ? gelu_of(node, gate) : swish(gate, node.real("alpha", 1))) * value,
              node[0].dtype());
}

Expr softmax(Expr x, int axis) { return emit(Softmax{axis}, {x}); }

Expr hardmax(Expr x, int axis) {
  return cast(equal(arg_max(x, axis), positions(builder_of(x), x.dim(axis), x.rank() - 1 - axis)), x.dtype());
}

// Before opset 13, "axis" was the first of the axes that were taken together.
template <Expr (*kFunction)(Expr, int)>
Expr along_axis(const Operation& node) {
  const Expr x = node[0];
  if (node.opset() >= 13) return kFunction(x, node.axis(x.rank(), -1));
  const int axis = node.axis(x.rank(), x.rank() > 1 ? 1 : 0);
  return reshape(kFunction(merge_axes(x, axis, x.rank()), axis), x.shape());
}

// Affine, ParametricSoftplus and ScaledTanh were experimental, and linger in old files.
constexpr Operator kOperators[] = {
    {"Affine", activation, "alpha beta"},
    {"Celu", activation, "alpha"},
    {"Elu", activation, "alpha"},
    {"GeGLU", gated, "approximate"},
    {"Gelu", [](const Operation& node) { return gelu_of(node, node[0]); }, "approximate"},
    {"HardSigmoid", activation, "alpha beta"},
    {"HardSwish", activation},
    {"Hardmax", along_axis<hardmax>, "axis"},
    {"LeakyRelu", activation, "alpha"},
    {"LogSoftmax", along_axis<log_softmax>, "axis"},
    {"Mish", activation},
    {"PRelu", prelu},
    {"ParametricSoftplus", activation, "alpha beta"},
    {"Relu", activation},
    {"ScaledTanh", activation, "alpha beta"},
    {"Selu", selu, "alpha gamma"},
    {"Shrink", shrink, "bias lambd"},
    {"Sigmoid", activation},
    {"Softmax", along_axis<softmax>, "axis"},
    {"Softplus", activation},
    {"Softsign", activation},
    {"SwiGLU", gated, "alpha"},
    {"Swish", activation, "alpha"},
    {"Tanh", activation},
    {"ThresholdedRelu", activation, "alpha"},
};

}  // namespace

const NamedActivation& find_activation(std::string_view name) {
  const auto alike = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const NamedActivation& function : kActivations) {
    if (std::equal(name.begin(), name.end(), function.name.begin(), function.name.end(), alike)) return function;
  }
  fail(ErrorCode::kUnsupported, "the activation '{}' is unknown", name);
}

Expr log_softmax(Expr x, int axis) {
  const Expr shifted = widened(x) - reduce(ReduceFn::kMax, widened(x), {axis});
  return cast(shifted - log(reduce(ReduceFn::kSum, exp(shifted), {axis})), x.dtype());
}

Family activation_operators() { return {"Activations", "", kOperators}; }

}  // namespace cameo::onnx

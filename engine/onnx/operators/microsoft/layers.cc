// The fused layers that ONNX Runtime's optimizers leave in a file. They are taken apart, and cameo fuses its own way.

#include "engine/onnx/operators/layers/activation.h"
#include "engine/onnx/operators/layers/convolution.h"
#include "engine/onnx/operators/layers/normalization.h"
#include "engine/onnx/operators/linear_algebra.h"
#include "engine/onnx/operators/quantized/quantization.h"
#include "engine/onnx/operators/toolkit.h"
#include "ops/composites/activation.h"

namespace cameo::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-12f;

Expr plus(Expr x, Expr optional) { return optional ? x + optional : x; }

template <ActivationFn kFn>
Expr biased_gelu(const Operation& node) {
  return emit(Activation{kFn}, {plus(node[0], node.optional(1))});
}

Expr quick_gelu(const Operation& node) {
  return find_activation("Swish").apply(node[0], node.real("alpha", 1.702f), 0);
}

// The last output is the sum before normalization, which the next layer takes as its skip.
Exprs skip_layer_norm(const Operation& node) {
  const bool centered = node.op() == "SkipLayerNormalization";
  const Expr sum = plus(node.of_rank_at_least(0, 1), node.optional(centered ? 4 : 3)) + node[1];
  const double epsilon = node.real("epsilon", kDefaultEpsilon);
  const Expr y = normalize(sum, sum.rank() - 1, node[2], centered ? node.optional(3) : Expr(), centered, epsilon);
  if (!node.wants(1) && !node.wants(2)) return {y, {}, {}, sum};

  const Expr x = cast(sum, DType::kFloat32);
  const Expr mean =
      centered ? reduce(ReduceFn::kMean, x, {-1}) : full(x, joined(sub_shape(x.shape(), 0, x.rank() - 1), {1}), 0);
  return {y, mean, 1 / sqrt(reduce(ReduceFn::kMean, (x - mean) * (x - mean), {-1}) + epsilon), sum};
}

Expr rms_norm(const Operation& node) {
  return normalize(node[0], node.axis(node[0].rank(), -1), node[1], {}, false, node.real("epsilon", 1e-5f));
}

// The second output is each row's length, in the form that Attention takes as a mask. In the quantized form, the three
// tables and the norm's two parameters are followed by their five scales, and those by their zero points.
Exprs embed_layer_norm(const Operation& node) {
  const bool is_quantized = node.op() == "QEmbedLayerNormalization";
  const auto real = [&](int input, Expr values) {
    return is_quantized ? dequantize({values, node.scalar(input + 6), node.scalar(input + 11)}) : values;
  };
  const auto embed = [&](int table, Expr indices) {
    return real(table, gather(node.of_rank(table, 2), as_indices(indices), 0));
  };
  const Expr ids = node.of_rank(0, 2);
  Expr sum = embed(2, ids) +
             embed(3, node.optional(8) && !is_quantized ? node.of_rank(8, 2) : node.builder().iota(ids.dim(1)));
  if (node.optional(1)) sum = sum + embed(4, node.of_rank(1, 2));
  const Expr mask = node.optional(7) ? cast(equal(node.of_rank(7, 2), 1), ids.dtype()) : full(ids, ids.shape(), 0);
  return {normalize(sum, 2, real(5, node[5]), real(6, node[6]), true, node.real("epsilon", kDefaultEpsilon)),
          squeeze(reduce(ReduceFn::kSum, mask, {1}), 1), sum};
}

Expr fused_matmul(const Operation& node) {
  const auto operand = [&](int index, std::string_view batch_flag, std::string_view flag) {
    Expr x = node[index];
    if (x.rank() < 2) return x;
    if (node.flag(batch_flag)) x = move_axis(x, 0, x.rank() - 2);
    return node.flag(flag) ? swap_axes(x, -2, -1) : x;
  };
  return matmul_any_rank(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) *
         node.real("alpha", 1);
}

Expr fused_gemm(const Operation& node) {
  const NamedActivation& function = find_activation(node.text("activation"));
  return function.apply(gemm(node), node.real("activation_alpha", function.alpha),
                        node.real("activation_beta", function.beta));
}

Expr fused_conv(const Operation& node) {
  const Expr y = plus(convolve(node, node[0], node[1], node.optional(2)), node.optional(3));
  const std::string_view name = node.text("activation", "");
  const std::vector<float>& given = node.reals("activation_params");
  if (name.empty()) return y;
  if (name == "Clip") {
    expect(given.size() == 2, "Clip needs its two bounds in 'activation_params'");
    return minimum(maximum(y, given[0]), given[1]);
  }
  const NamedActivation& function = find_activation(name);
  return function.apply(y, given.empty() ? function.alpha : given[0], given.size() < 2 ? function.beta : given[1]);
}

constexpr Operator kOperators[] = {
    {"BiasGelu", biased_gelu<ActivationFn::kGelu>},
    {"EmbedLayerNormalization", embed_layer_norm, "epsilon mask_index_type"},
    {"FastGelu", biased_gelu<ActivationFn::kGeluTanh>},
    {"FusedConv", fused_conv, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", fused_gemm, "activation activation_alpha activation_beta alpha beta transA transB"},
    {"FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB"},
    {"Gelu", biased_gelu<ActivationFn::kGelu>},
    {"QEmbedLayerNormalization", embed_layer_norm, "epsilon mask_index_type"},
    {"QuickGelu", quick_gelu, "alpha"},
    {"SimplifiedLayerNormalization", rms_norm, "axis epsilon stash_type"},
    {"SkipLayerNormalization", skip_layer_norm, "epsilon"},
    {"SkipSimplifiedLayerNormalization", skip_layer_norm, "epsilon"},
};

}  // namespace

Family fused_layer_operators() { return {"Fused layers", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

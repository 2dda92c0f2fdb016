// This file lowers the fused layers that ONNX Runtime's optimizers leave in a model. It takes them apart, and cameo's
// passes then make their own fusions.

#include "engine/compiler/onnx/operators/checks.h"
#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/layers/convolution.h"
#include "engine/compiler/onnx/operators/layers/normalization.h"
#include "engine/compiler/onnx/operators/linear_algebra.h"
#include "engine/compiler/onnx/operators/quantized/quantization.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/activation.h"

namespace cameo::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-12f;

Expr plus(Expr x, Expr optional) { return optional ? x + optional : x; }

// Checks that an optional input has an entry for each column of x, and returns it.
Expr per_column(Expr values, Expr x) {
  if (!values) return values;
  expect(x.rank() > 0, "the input must have rank 1 or more");
  return with_shape(values, {x.dim(-1)}, "a bias or scale has the shape {} but must have {}");
}

template <ActivationFn kFn>
Expr biased_gelu(const Operation& node) {
  return emit(Activation{kFn}, {plus(node[0], per_column(node.optional(1), node[0]))});
}

Expr quick_gelu(const Operation& node) {
  return find_activation("Swish").apply(node[0], node.real("alpha", 1.702f), 0);
}

// The last output is the sum before normalization, which the next layer takes as its skip.
Exprs skip_layer_norm(const Operation& node) {
  const bool centered = node.op() == "SkipLayerNormalization";
  const Expr input = node.of_rank_at_least(0, 2), skip = node.of_rank_at_least(1, 2);
  expect(skip.rank() <= input.rank(), "the skip cannot have a higher rank than the input");
  // The skip may be the same for the whole batch.
  Shape fitting = sub_shape(input.shape(), input.rank() - skip.rank());
  if (skip.rank() > 2) fitting[0] = choose(is_equal(skip.dim(0), 1), 1, fitting[0]);
  with_shape(skip, fitting, "the skip has the shape {} but must have {}");

  const auto parameter = [&](int index) { return per_column(node.optional(index), input); };
  const Expr sum = plus(input, parameter(centered ? 4 : 3)) + skip;
  const double epsilon = node.real("epsilon", kDefaultEpsilon);
  const Expr y =
      normalize(sum, sum.rank() - 1, per_column(node[2], input), centered ? parameter(3) : Expr(), centered, epsilon);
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
  const Expr ids = node.of_rank(0, 2);
  const auto embed = [&](int input, Expr indices, const char* name) {
    const Expr table = node.of_rank(input, 2);
    with_shape(table, {table.dim(0), node[2].dim(1)}, "a table has the shape {} but must have {}");
    return real(input, look_up(table, indices, name));
  };
  const Expr words = embed(2, ids, "input_ids");
  Expr places = node.builder().iota(ids.dim(1));
  if (node.optional(8) && !is_quantized) {
    const Dim rows = choose(is_equal(node.of_rank(8, 2).dim(0), 1), 1, ids.dim(0));
    places = with_shape(node[8], {rows, ids.dim(1)}, "'position_ids' has the shape {} but must have {}");
  }
  Expr sum = words + embed(3, places, "position_ids");
  expect(bool(node.optional(1)) == bool(node.optional(4)), "the segments and their table must be given together");
  if (node.optional(1)) {
    const Expr segments = with_shape(node[1], ids.shape(), "'segment_ids' has the shape {} but must have {}");
    sum = sum + embed(4, segments, "segment_ids");
  }
  const Expr mask = node.optional(7) ? with_shape(node[7], ids.shape(), "the mask has the shape {} but must have {}")
                                     : full(ids, ids.shape(), 0);
  const auto parameter = [&](int input) { return real(input, per_column(node[input], sum)); };
  return {normalize(sum, 2, parameter(5), parameter(6), true, node.real("epsilon", kDefaultEpsilon)),
          squeeze(reduce(ReduceFn::kSum, cast(equal(mask, 1), ids.dtype()), {1}), 1), sum};
}

Expr fused_matmul(const Operation& node) {
  expect(!(node.flag("transBatchA") || node.flag("transBatchB")) ||
             (node[0].rank() >= 3 && node[0].rank() == node[1].rank()),
         "to move a batch axis, both inputs must have the same rank, of 3 or more");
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
  const char* const second = function.name == "Selu" ? "activation_gamma" : "activation_beta";
  return function.apply(gemm(node), node.real("activation_alpha", function.alpha), node.real(second, function.beta));
}

Expr fused_conv(const Operation& node) {
  Expr y = convolve(node, node[0], node[1], node.optional(2));
  if (node.optional(3)) y = y + with_shape(node[3], y.shape(), "the term to add has the shape {} but must have {}");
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
    {"FusedGemm", fused_gemm, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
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

// In a mixture of experts, each token goes through the few feed-forward networks that a router scores highest for it.

#include <limits>

#include "engine/compiler/onnx/operators/checks.h"
#include "engine/compiler/onnx/operators/microsoft/blocks.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/activation.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/order.h"

namespace cameo::onnx {
namespace {

constexpr int kRouterWeights = 14;  // This is the index of an input of QMoE.

// A Layer is one of the three layers that every expert has. Each of its inputs has an entry for each expert, or is
// null.
class Layer {
 public:
  enum Role { kUp, kDown, kGated };

  Layer(const Operation& node, Role role) {
    const bool quantized = node.op() == "QMoE";
    const int first = 2 + role * (quantized ? 3 : 2);
    if (role == kGated && !node.optional(first)) return;
    weights_ = node.of_rank(first, 3);
    const Shape per_row{node.of_rank(2, 3).dim(0), weights_.dim(1)};
    with_shape(weights_, joined(per_row, {weights_.dim(2)}), "a layer's weights have the shape {} but must have {}");
    bias_ = node.optional(first + (quantized ? 2 : 1));
    if (bias_) with_shape(bias_, per_row, "a layer's bias has the shape {} but must have {}");
    if (!quantized) return;

    scales_ = node.of_rank_at_least(first + 1, 2);
    zeros_ = node.optional(11 + role);
    bits_ = bit_width(node, fmt::format("fc{}_expert_weight_bits", role + 1), bit_width(node, "expert_weight_bits"));
    const int64_t block_size = node.integer("block_size", 0);
    if (scales_.rank() == 2) {
      with_shape(scales_, per_row, "a layer's scales have the shape {} but must have {}");
    } else {
      const Dim blocks = block_size > 0 ? floor_div(weights_.dim(2) * (8 / bits_), block_size) : 1;
      with_shape(scales_, joined(per_row, {blocks}), "a layer's scales have the shape {} but must have {}");
    }
    expect(!zeros_ || zeros_.rank() == scales_.rank(), "a layer's zero points must have the rank of its scales");
  }

  explicit operator bool() const { return bool(weights_); }

  Expr operator()(Expr x, int64_t expert) const {
    const auto own = [&](Expr all) { return all ? pick(all, 0, expert) : all; };
    Expr y;
    if (scales_) {
      const Expr scales = merge_axes(own(scales_), 1, scales_.rank() - 1);
      const Expr blocks = split_axis(own(weights_), 1, {scales.dim(1), floor_div(weights_.dim(2), scales.dim(1))});
      // Without blocks, the zero points of neighbouring rows share a byte.
      const Expr zeros =
          zeros_ && zeros_.rank() == 2 ? cast(unpack_rows(own(zeros_), bits_, scales.dim(0)), x.dtype()) : own(zeros_);
      y = block_matmul(x, blocks, cast(scales, x.dtype()), zeros, bits_);
    } else {
      y = matmul(x, swap_axes(widened(own(weights_)), 0, 1));
    }
    return bias_ ? y + widened(own(bias_)) : y;
  }

 private:
  Expr weights_, bias_, scales_, zeros_;
  int bits_ = 0;
};

// `linear` is null unless the third layer made it.
Expr swiglu(const Operation& node, Expr gate, Expr linear) {
  if (const int64_t fusion = node.integer("swiglu_fusion", 0); !linear) {
    expect(fusion == 1 || fusion == 2, "without a third layer, 'swiglu_fusion' must be 1 or 2");
    const Dim width = floor_div(gate.dim(1), 2);
    const Expr both = split_axis(gate, 1, fusion == 1 ? Shape{width, 2} : Shape{2, width});
    gate = pick(both, fusion == 1 ? 2 : 1, 0);
    linear = pick(both, fusion == 1 ? 2 : 1, 1);
  }
  const double limit = node.real("swiglu_limit", std::numeric_limits<float>::infinity());
  gate = minimum(gate, limit);
  linear = minimum(maximum(linear, -limit), limit);
  return gate * sigmoid(gate * node.real("activation_alpha", 1)) * (linear + node.real("activation_beta", 0));
}

Expr activate(const Operation& node, Expr x, Expr linear) {
  const std::string_view kind = node.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  if (kind == "swiglu") return swiglu(node, x, linear);
  if (kind == "relu") x = maximum(x, 0);
  if (kind == "gelu") x = emit(Activation{ActivationFn::kGeluTanh}, {x});
  if (kind == "silu") x = emit(Activation{ActivationFn::kSilu}, {x});
  return linear ? x * linear : x;
}

// A Routing says which experts each token goes to, and each expert's share in the result. Both are [tokens, k].
struct Routing {
  Expr chosen;
  Expr shares;
};

// This follows ONNX Runtime. Of experts that tie, the last wins; MoE compares their probabilities, and QMoE their
// scores. QMoE always normalizes, unless the shares are given.
Routing route(const Operation& node, Expr scores) {
  const bool quantized = node.op() == "QMoE", normalizes = node.flag("normalize_routing_weights");
  const Expr ranked = quantized ? scores : emit(Softmax{1}, {scores});
  const Expr from_end = emit(TopK{node.positive("k", 1), true}, {flip(ranked, 1)});
  const Expr chosen = scalar_size(from_end, scores.dim(1) - 1) - from_end;
  const Expr given = node.optional(kRouterWeights);
  if (quantized && !given) return {chosen, emit(Softmax{1}, {gather_elements(scores, chosen, 1)})};

  if (given) with_shape(given, scores.shape(), "'router_weights' has the shape {} but must have {}");
  const Expr shares = gather_elements(given ? widened(given) : ranked, chosen, 1);
  if (!normalizes) return {chosen, shares};
  const Expr sum = reduce(ReduceFn::kSum, shares, {1});
  return {chosen, select(equal(sum, 0), 0, shares / sum)};
}

Expr mixture(const Operation& node) {
  if (node.flag("use_sparse_mixer") || node.flag("swiglu_limit_after_activation") ||
      node.integer("weights_prepacked", 0) > 0) {
    fail(ErrorCode::kUnsupported,
         "the sparse mixer, a limit after the activation and prepacked weights are not supported");
  }
  for (int i = node.op() == "QMoE" ? kRouterWeights + 1 : 8; i < node.input_count(); ++i) {
    if (node.optional(i)) fail(ErrorCode::kUnsupported, "the optional input {} is not supported", i);
  }
  node.choice("quant_type", {"int"});
  const Expr tokens = merge_axes(widened(node.of_rank_at_least(0, 2)), 0, node[0].rank() - 1);
  const Expr router = widened(node.of_rank(1, 2));
  const Layer up(node, Layer::kUp), down(node, Layer::kDown), gated(node, Layer::kGated);
  constexpr int64_t kMaxExperts = 4096;  // Each expert becomes nodes of its own.
  const int64_t experts = node.fixed(node[2].dim(0));
  expect(experts <= kMaxExperts, "{} experts are past the limit of {}", experts, kMaxExperts);
  node.symbols().require(is_equal(router.dim(0), tokens.dim(0)) * is_equal(router.dim(1), experts),
                         "the router's scores {} do not fit the numbers of tokens and experts, {}",
                         {router.shape(), {tokens.dim(0), experts}});

  const auto [chosen, shares] = route(node, router);
  const Expr has_share = ~equal(shares, 0);
  Expr y = full(tokens, tokens.shape(), 0);
  for (int64_t expert = 0; expert < experts; ++expert) {
    const Expr places = emit(NonZero{}, {equal(chosen, static_cast<double>(expert)) & has_share}),
               rows = pick(places, 0, 0);
    const Expr share = gather(merge_axes(shares, 0, 2), locate(rows, shares.dim(1), pick(places, 0, 1)), 0);
    const Expr x = gather(tokens, rows, 0);
    const Expr hidden = activate(node, up(x, expert), gated ? gated(x, expert) : Expr());
    y = emit(Scatter{ScatterFn::kAdd}, {y, rows, down(hidden, expert) * unsqueeze(share, 1)});
  }
  return cast(reshape(y, node[0].shape()), node[0].dtype());
}

constexpr Operator kOperators[] = {
    {"MoE", mixture,
     "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion swiglu_limit "
     "swiglu_limit_after_activation use_sparse_mixer"},
    {"QMoE", mixture,
     "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits "
     "fc1_expert_weight_bits "
     "fc2_expert_weight_bits fc3_expert_weight_bits k normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
     "swiglu_limit_after_activation use_sparse_mixer weights_prepacked"},
};

}  // namespace

Family expert_operators() { return {"Mixtures of experts", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

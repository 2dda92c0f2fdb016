#include <cmath>

#include "engine/compiler/passes/pattern.h"
#include "engine/compiler/passes/rules.h"
#include "ops/composites/attention.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

using namespace patterns;

constexpr Var q{0}, k{1}, v{2}, mask{3}, factor{4}, divisor{5}, weights{6}, x{7}, bias{7};

double scale_of(const Match& match) {
  return match[factor] ? *match[factor]->scalar() : match[divisor] ? 1 / *match[divisor]->scalar() : 1;
}

Patch fuse_attention(Node& node, const Symbols& symbols) {
  static const Pattern product = op<MatMul>({q, k});
  static const Pattern scaled = product * scalar(factor) | product / scalar(divisor) | product;
  static const Pattern softmax = op<Softmax>({(scaled + mask) | (scaled + bias + mask) | scaled}).as(weights);
  static const Pattern is_nan = apply(UnaryFn::kNot, Pattern::binary(BinaryFn::kEqual, weights, weights));
  static const Pattern formula = op<MatMul>({op<Select>({is_nan, 0.0, softmax}) | softmax, v});
  const std::optional<Match> found = formula.match(node.outputs[0]);
  if (!found) return {};
  const Match& match = *found;

  const Shape& scores = match[weights]->type.shape;
  const int rank = match[weights]->type.rank();
  const auto has_same_batch = [&](Var operand) {
    const Shape& shape = match[operand]->type.shape;
    return symbols.same(Shape(shape.begin(), shape.end() - 2), Shape(scores.begin(), scores.end() - 2));
  };
  if (match[weights]->made_by<Softmax>()->axis != rank - 1) return {.near_miss = "its softmax is not over the keys"};
  if (rank > 4) return {.near_miss = "it has more than two batch axes"};
  if (!has_same_batch(q) || !has_same_batch(k) || !has_same_batch(v) ||
      !symbols.same(match[q]->type.shape[rank - 2], scores[rank - 2]) ||
      !symbols.same(match[k]->type.shape.back(), scores.back())) {
    return {.near_miss = "its queries, keys or values are broadcast"};
  }
  const BadRow bad_row = node.inputs[0] == match[weights] ? BadRow::kKeepNan : BadRow::kZeroNan;
  return {[=, &node](Builder& b) {
            Exprs inputs{b.expr(match[q]), swap_axes(b.expr(match[k]), -1, -2), b.expr(match[v])};
            if (match[mask])
              inputs.push_back(match[bias] ? b.expr(match[bias]) + b.expr(match[mask]) : b.expr(match[mask]));
            for (Expr& input : inputs) input = with_rank_4(input);
            const Expr result = swap_axes(emit(Attention{scale_of(match), bad_row}, inputs), 1, 2);
            return rank == 4 ? result : reshape(result, node.outputs[0]->type.shape);
          },
          match.nodes};
}

// Some exporters scale the queries and keys instead of the scores, perhaps before splitting them into heads.
Patch fuse_scale(Node& node, const Symbols&) {
  static const Pattern scaled = x * scalar(factor) | x / scalar(divisor);
  const Attention* attention = node.op.as<Attention>();
  for (int input = 0; attention && input < 2; ++input) {
    std::vector<Node*> views;
    Value* source = node.inputs[input];
    for (; source->producer && source->producer->op.is(OpClass::kView); source = source->input(0)) {
      views.push_back(source->producer);
    }
    const std::optional<Match> match = scaled.match(source);
    if (!match || (*match)[x]->type.rank() != source->type.rank() || !std::isnormal(scale_of(*match))) continue;
    return {[=, &node](Builder& b) {
      Exprs inputs = b.exprs(node.inputs);
      inputs[input] = b.expr((*match)[x]);
      for (auto view = views.rbegin(); view != views.rend(); ++view) inputs[input] = emit((*view)->op, {inputs[input]});
      Attention rescaled = *attention;
      rescaled.scale *= scale_of(*match);
      return emit(rescaled, inputs);
    }};
  }
  return {};
}

// If `value` was made by repeating each head of a tensor [B, G, 1, T, D], returns that tensor, and otherwise null.
Value* before_repeat(Value* value, const Symbols& symbols) {
  static const Pattern repeated = op<Reshape>({op<Broadcast>({x})});
  const std::optional<Match> match = repeated.match(value);
  if (!match || (*match)[x]->type.rank() != 5 || value->input(0)->type.rank() != 5) return nullptr;
  const Shape& wide = value->input(0)->type.shape;
  const bool repeats_heads = symbols.same((*match)[x]->type.shape, {wide[0], wide[1], 1, wide[3], wide[4]}) &&
                             symbols.same(value->type.shape, {wide[0], wide[1] * wide[2], wide[3], wide[4]});
  return repeats_heads ? (*match)[x] : nullptr;
}

Patch fuse_grouped_heads(Node& node, const Symbols& symbols) {
  if (!node.op.as<Attention>()) return {};
  Value *keys = before_repeat(node.inputs[1], symbols), *values = before_repeat(node.inputs[2], symbols);
  if (!keys || !values || keys->type.shape[1] != values->type.shape[1]) return {};
  return {[=, &node](Builder& b) {
    Exprs inputs = b.exprs(node.inputs);
    inputs[1] = squeeze(b.expr(keys), 2);
    inputs[2] = squeeze(b.expr(values), 2);
    return emit(node.op, inputs);
  }};
}

// The kernel broadcasts its mask itself.
Patch fuse_mask_broadcast(Node& node, const Symbols&) {
  if (!node.op.as<Attention>() || node.inputs.size() < 4 || !node.inputs[3]->made_by<Broadcast>()) return {};
  return {[&node](Builder& b) {
    Exprs inputs = b.exprs(node.inputs);
    inputs[3] = with_rank_4(b.expr(node.inputs[3]->input(0)));
    return emit(node.op, inputs);
  }};
}

}  // namespace

Rules attention_rules() {
  return {{"attention", fuse_attention, true},
          {"attention's scale", fuse_scale},
          {"grouped heads", fuse_grouped_heads},
          {"attention's mask", fuse_mask_broadcast}};
}

}  // namespace cameo

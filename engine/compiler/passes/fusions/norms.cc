#include <algorithm>

#include "engine/compiler/passes/channels.h"
#include "engine/compiler/passes/pattern.h"
#include "engine/compiler/passes/rules.h"
#include "ops/composites/normalize.h"

namespace cameo {
namespace {

using namespace patterns;

constexpr Var x{0}, epsilon{1}, scale{2}, bias{3}, term{4}, norm{5}, average{6};

Pattern mean(const Pattern& of) {
  const auto is_mean = [](const Node& node) {
    return node.op.as<Reduce>() && node.op.as<Reduce>()->fn == ReduceFn::kMean;
  };
  return Pattern(is_mean, {of}).as(average);
}

bool is_over_last_axis(const Match& match) {
  return match[average]->made_by<Reduce>()->axes == std::vector{match[x]->type.rank() - 1};
}

// A layer norm is fused in steps. This rule finds the RMS norm, and the next two absorb the subtraction of the mean
// before it and the scale and bias after it.
Patch fuse_rms(Node& node, const Symbols&) {
  static const Pattern root = apply(UnaryFn::kSqrt, mean(x * x) + scalar(epsilon));
  static const Pattern formula = x / root | x * (1.0 / root);
  const std::optional<Match> found = formula.match(node.outputs[0]);
  if (!found || !is_float(node.outputs[0]->type.dtype)) return {};
  const Match& match = *found;
  if (!is_over_last_axis(match)) return {.near_miss = "its mean is not over the last axis alone"};
  if (!match[x]->type.shape.back().constant()) return {.near_miss = "the length of its axis is not fixed"};
  return {[match](Builder& b) {
            const Expr input = b.expr(match[x]);
            return emit(Norm{false, *match[epsilon]->scalar()}, {input, per_channel(input.scalar(1), input.dim(-1)),
                                                                 per_channel(input.scalar(0), input.dim(-1))});
          },
          match.nodes};
}

Patch fuse_centering(Node& node, const Symbols&) {
  static const Pattern formula = op<Norm>({x - mean(x), scale, bias});
  const std::optional<Match> found = formula.match(node.outputs[0]);
  if (!found || node.op.as<Norm>()->centered || !is_over_last_axis(*found)) return {};
  return {[match = *found, &node](Builder& b) {
            return emit(Norm{true, node.op.as<Norm>()->epsilon}, b.exprs({match[x], match[scale], match[bias]}));
          },
          found->nodes};
}

Patch fuse_affine(Node& node, const Symbols&) {
  static const Pattern normalized = op<Norm>({x, scale, bias}).as(norm);
  static const Pattern formula = (normalized * term) | (normalized + term);
  const std::optional<Match> found = formula.match(node.outputs[0]);
  if (!found) return {};
  const Match& match = *found;
  const Type& type = match[norm]->type;
  if (!is_per_channel(*match[term], type) || !is_per_channel(*match[scale], type) ||
      !is_per_channel(*match[bias], type) || !type.shape.back().constant()) {
    return {};
  }
  return {[match, multiplies = node.op == Binary{BinaryFn::kMul}](Builder& b) {
            const Expr input = b.expr(match[x]), gain = b.expr(match[scale]), shift = b.expr(match[bias]);
            const Expr by = per_channel(b.expr(match[term]), input.dim(-1));
            return emit(match[norm]->producer->op,
                        {input, multiplies ? gain * by : gain, multiplies ? shift * by : shift + by});
          },
          match.nodes};
}

}  // namespace

Rules norm_rules() {
  return {{"norm", fuse_rms, true}, {"layer norm", fuse_centering, true}, {"norm's scale", fuse_affine}};
}

}  // namespace cameo

#include <numbers>

#include "engine/compiler/passes/pattern.h"
#include "engine/compiler/passes/rules.h"
#include "ops/composites/activation.h"

namespace cameo {
namespace {

using namespace patterns;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

constexpr Var x{0};

Patch fuse(const Pattern& formula, ActivationFn fn, Node& node) {
  const std::optional<Match> match =
      is_float(node.outputs[0]->type.dtype) ? formula.match(node.outputs[0]) : std::nullopt;
  if (!match) return {};
  return {[fn, input = (*match)[x]](Builder& b) { return emit(Activation{fn}, {b.expr(input)}); }, match->nodes};
}

Patch fuse_gelu(Node& node, const Symbols&) {
  static const Pattern formula = 0.5 * x * (1.0 + apply(UnaryFn::kErf, x / sqrt2 | x * (1 / sqrt2)));
  return fuse(formula, ActivationFn::kGelu, node);
}

Patch fuse_gelu_tanh(Node& node, const Symbols&) {
  static const Pattern formula =
      0.5 * x * (1.0 + apply(UnaryFn::kTanh, sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
  return fuse(formula, ActivationFn::kGeluTanh, node);
}

Patch fuse_silu(Node& node, const Symbols&) {
  static const Pattern formula = x * apply(UnaryFn::kSigmoid, x);
  return fuse(formula, ActivationFn::kSilu, node);
}

Pattern clamped(const Pattern& value, double low, double high) {
  return Pattern::binary(BinaryFn::kMin, Pattern::binary(BinaryFn::kMax, value, low), high);
}

Patch fuse_hard_swish(Node& node, const Symbols&) {
  static const Pattern ramp = clamped(x + 3.0, 0, 6);
  static const Pattern formula = x * clamped(x * (1.0 / 6) + 0.5, 0, 1) | x * ramp / 6.0 | x * (ramp / 6.0);
  return fuse(formula, ActivationFn::kHardSwish, node);
}

}  // namespace

Rules activation_rules() {
  return {{"GELU", fuse_gelu, true},
          {"GELU", fuse_gelu_tanh, true},
          {"SiLU", fuse_silu, true},
          {"hard swish", fuse_hard_swish, true}};
}

}  // namespace cameo

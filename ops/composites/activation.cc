#include "ops/composites/activation.h"

#include <numbers>

#include "ops/fail.h"

namespace cameo {

std::string_view name_of(ActivationFn fn) {
  static constexpr std::string_view kNames[] = {"gelu", "gelu_tanh", "silu", "hard_swish"};
  return kNames[static_cast<size_t>(fn)];
}

Types Activation::infer(const Types& in, Symbols&) const {
  expect(is_float(in[0].dtype), "{} does not take {}", name_of(fn), name_of(in[0].dtype));
  return {in[0]};
}

Exprs Activation::expand(const Exprs& in) const {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Expr x = widened(in[0]);
  if (fn == ActivationFn::kHardSwish) return {cast(x * minimum(maximum(x * (1.0 / 6) + 0.5, 0), 1), in[0].dtype())};
  const Expr gate = fn == ActivationFn::kSilu   ? sigmoid(x)
                    : fn == ActivationFn::kGelu ? 0.5 * (1 + erf(x / sqrt2))
                                                : 0.5 * (1 + tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
  return {cast(x * gate, in[0].dtype())};
}

}  // namespace cameo

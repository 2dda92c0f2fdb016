#pragma once

#include "ops/composites/activation_fn.h"
#include "ops/expr.h"

namespace cameo {

std::string_view name_of(ActivationFn fn);

// Applies an activation function that ONNX files often spell out as several nodes.
struct Activation {
  static constexpr OpInfo kInfo{"Activation", OpClass::kElementwise, kInPlace};
  ActivationFn fn;

  auto attributes() const { return std::tie(fn); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

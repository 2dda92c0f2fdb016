#pragma once

#include <limits>

#include "ops/composites/activation.h"
#include "ops/primitives/contraction.h"

namespace cameo {

// A layer is a product with constant weights, followed by an epilogue that is applied to each result while it is still
// in a register. Its inputs are x, the weights, a scale and a bias for each output channel, and the residual if it has
// one.
enum LayerInput { kLayerData, kLayerWeights, kLayerScale, kLayerBias, kLayerResidual };

// Computes activation(clamp(sum * scale + bias + residual)). With Residual::kLast, the residual is added after the
// activation instead.
struct Epilogue {
  enum class Residual { kNone, kFirst, kLast };

  Residual residual = Residual::kNone;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<ActivationFn> activation;

  auto attributes() const { return std::tie(residual, low, high, activation); }
  bool clamps() const { return low != Epilogue().low || high != Epilogue().high; }
  Expr apply(Expr sum, const Exprs& layer_inputs) const;
};

// This layer multiplies [..., K] by weights of [K, N], or of [N, K] if they are transposed.
struct Linear {
  static constexpr OpInfo kInfo{"Linear", OpClass::kContraction};
  bool transposed = false;
  Epilogue epilogue = {};

  auto attributes() const { return std::tie(transposed, epilogue); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

struct ConvLayer {
  static constexpr OpInfo kInfo{"ConvLayer", OpClass::kContraction};
  Conv conv;
  Epilogue epilogue = {};

  auto attributes() const { return std::tie(conv, epilogue); }
  Types infer(const Types& in, Symbols& symbols) const { return conv.infer(in, symbols); }
  Exprs expand(const Exprs& in) const;
};

}  // namespace cameo

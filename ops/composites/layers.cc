#include "ops/composites/layers.h"

namespace cameo {

Expr Epilogue::apply(Expr sum, const Exprs& layer_inputs) const {
  Expr y = sum * layer_inputs[kLayerScale] + layer_inputs[kLayerBias];
  if (residual == Residual::kFirst) y = y + layer_inputs[kLayerResidual];
  if (clamps()) y = minimum(maximum(y, low), high);
  if (activation) y = emit(Activation{*activation}, {y});
  return residual == Residual::kLast ? y + layer_inputs[kLayerResidual] : y;
}

Types Linear::infer(const Types& in, Symbols& symbols) const {
  Type weights = in[kLayerWeights];
  if (transposed) std::swap(weights.shape[0], weights.shape[1]);
  return MatMul().infer({in[kLayerData], weights}, symbols);
}

Exprs Linear::expand(const Exprs& in) const {
  const Expr weights = transposed ? swap_axes(in[kLayerWeights], 0, 1) : in[kLayerWeights];
  return {epilogue.apply(matmul(in[kLayerData], weights), in)};
}

Exprs ConvLayer::expand(const Exprs& in) const {
  return {epilogue.apply(emit(conv, {in[kLayerData], in[kLayerWeights]}), in)};
}

}  // namespace cameo

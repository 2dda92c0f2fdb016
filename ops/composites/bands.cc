#include "ops/composites/bands.h"

namespace cameo {

Exprs Bands::expand(const Exprs& in) const {
  Expr image = in[0];
  for (int stage = 0; stage < stages.size(); ++stage) {
    Exprs operands{image};
    operands.insert(operands.end(), in.begin() + weights_of(stage), in.begin() + weights_of(stage + 1));
    image = emit(stages[stage].layer, operands);
  }
  return {image};
}

int Bands::weights_of(int stage) const {
  int input = kLayerWeights;
  for (const Stage& earlier : std::span(stages).first(stage)) {
    input += kLayerBias + (earlier.layer.epilogue.residual != Epilogue::Residual::kNone);
  }
  return input;
}

}  // namespace cameo

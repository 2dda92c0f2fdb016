#include "engine/executors/cpu/products/layer.h"

namespace cameo::cpu {
namespace {

std::vector<float> per_channel(const Node& node, int input, float otherwise) {
  std::vector<float> values(*node.outputs[0]->type.shape.back().constant() + kMaxLanes, otherwise);
  if (input < node.inputs.size()) {
    const Tensor given = node.inputs[input]->constant->load();
    std::ranges::copy(given.values<float>(), values.begin());
  }
  return values;
}

}  // namespace

bool is_convolution(const Node& node) {
  return (is_float32<Conv>(node) || is_float32<ConvLayer>(node)) && conv_of(node).window.rank() <= 2 &&
         node.inputs[kLayerWeights]->constant && node.inputs[kLayerWeights]->constant->size() > 0;
}

const Conv& conv_of(const Node& node) {
  return node.op.as<Conv>() ? *node.op.as<Conv>() : node.op.as<ConvLayer>()->conv;
}

WeightLayout conv_layout(const Conv& conv, const Constant& weights) {
  const std::vector<int64_t>& shape = weights.shape();
  const int64_t taps = element_count(conv.window.kernel);
  return {taps, shape[1], shape[0], conv.groups, 1, taps, shape[1] * taps};
}

WeightLayout conv_layout(const Node& node) { return conv_layout(conv_of(node), *node.inputs[kLayerWeights]->constant); }

LayerKernel::LayerKernel(const Node& node)
    : scale_(per_channel(node, kLayerScale, 1)), bias_(per_channel(node, kLayerBias, 0)) {
  Epilogue epilogue;
  if (const Linear* linear = node.op.as<Linear>()) epilogue = linear->epilogue;
  if (const ConvLayer* conv = node.op.as<ConvLayer>()) epilogue = conv->epilogue;
  epilogue_ = {.scale = scale_.data(),
               .bias = bias_.data(),
               .adds_first = epilogue.residual == Epilogue::Residual::kFirst,
               .clamps = epilogue.clamps(),
               .low = epilogue.low,
               .high = epilogue.high,
               .activation = epilogue.activation,
               .adds_last = epilogue.residual == Epilogue::Residual::kLast};
}

std::string LayerKernel::epilogue_name() const {
  std::string name = epilogue_.adds_first ? "+residual" : "";
  if (epilogue_.clamps) name += "+clamp";
  if (epilogue_.activation) name.append("+").append(name_of(*epilogue_.activation));
  return epilogue_.adds_last ? name + "+residual" : name;
}

LayerResults::LayerResults(const Call& call) : out_data(call.out[0].as<float>()), out_pitch(row_pitch(call.out[0])) {
  if (call.in.size() <= kLayerResidual) return;
  residual_data = call.in[kLayerResidual].as<float>();
  residual_pitch = row_pitch(call.in[kLayerResidual]);
}

}  // namespace cameo::cpu

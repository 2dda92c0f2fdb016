#include "engine/executors/cpu/products/gemm.h"

namespace cameo::cpu {
namespace {

WeightLayout layout_of(const Node& node) {
  const std::vector<int64_t>& shape = node.inputs[kLayerWeights]->constant->shape();
  const Linear* linear = node.op.as<Linear>();
  if (linear && linear->transposed) {
    return {.channels = shape[1], .columns = shape[0], .channel_stride = 1, .column_stride = shape[1]};
  }
  return {.channels = shape[0], .columns = shape[1], .channel_stride = shape[1], .column_stride = 1};
}

// A layer that always has many rows never waits for its weights. Widening them would cost Whisper's encoder 2%.
Halving halving_for(const Node& node, const WeightStore& store) {
  constexpr int64_t kManyRows = 1024;
  if (store.may_round()) return Halving::kAlways;
  const Shape& shape = node.inputs[0]->type.shape;
  const bool is_tall = shape.size() > 1 && shape[shape.size() - 2].constant().value_or(0) >= kManyRows;
  return is_tall ? Halving::kNever : Halving::kIfExact;
}

class LinearKernel final : public GemmKernel {
 public:
  LinearKernel(const Node& node, WeightStore& store)
      : GemmKernel(node, layout_of(node), {{0, 0}}, halving_for(node, store), store) {}

  std::string name() const override { return "linear" + epilogue_name() + weights_name(); }

 private:
  Windows windows_of(const Call& call) const override {
    const View& in = call.in[0];
    const int64_t rows = in.size(0, in.rank() - 1);
    return {in.as<float>(), row_pitch(in), {}, {rows, rows}, LayerResults(call)};
  }
};

bool takes(const Node& node) {
  if (!is_float32<Linear>(node) && !is_float32<MatMul>(node)) return false;
  const ConstantPtr& weights = node.inputs[kLayerWeights]->constant;
  return weights && weights->shape().size() == 2 && weights->size() > 0;
}

}  // namespace

const KernelFamily kLinear{takes, compile_with_weights<LinearKernel>};

}  // namespace cameo::cpu

#pragma once

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/products/panels.h"
#include "ops/composites/layers.h"

namespace cameo::cpu {

// Returns whether the node is a Conv or a ConvLayer on float32, with constant weights and at most two spatial axes.
bool is_convolution(const Node& node);
const Conv& conv_of(const Node& node);
WeightLayout conv_layout(const Conv& conv, const Constant& weights);
WeightLayout conv_layout(const Node& node);

// Finds, for each row of a call, where its results go and where its residual comes from.
struct LayerResults {
  LayerResults() = default;
  explicit LayerResults(const Call& call);
  float* out(int64_t row) const { return out_data + row * out_pitch; }
  const float* residual(int64_t row) const { return residual_data + row * residual_pitch; }

  float* out_data = nullptr;
  int64_t out_pitch = 0;
  const float* residual_data = nullptr;
  int64_t residual_pitch = 0;
};

// This base class holds what the float32 layer kernels share: their epilogue and the layouts of their operands. A bare
// MatMul or Conv counts as a layer whose epilogue does nothing.
class LayerKernel : public Kernel {
 public:
  explicit LayerKernel(const Node& node);

  Strides input_strides(int input) const override {
    return input == kLayerData || input == kLayerResidual ? Strides::kRows : Strides::kPacked;
  }
  Strides output_strides() const override { return Strides::kRows; }

 protected:
  const EpilogueArgs& epilogue() const { return epilogue_; }

  // Returns a suffix for the kernel's name, such as "+residual+clamp".
  std::string epilogue_name() const;

 private:
  std::vector<float> scale_;
  std::vector<float> bias_;
  EpilogueArgs epilogue_;
};

}  // namespace cameo::cpu

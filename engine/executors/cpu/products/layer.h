#pragma once

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/products/panels.h"
#include "ops/composites/layers.h"

namespace cameo::cpu {

// Whether the node is a Conv or a ConvLayer on float32, with constant weights and at most two spatial axes.
bool is_convolution(const Node& node);
const Conv& conv_of(const Node& node);
WeightLayout conv_layout(const Node& node);

// Where a call's results go, and its residual comes from, by the number of the row.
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

// The part that all kernels with constant weights share: their epilogue and the layouts of their operands. A bare
// MatMul or Conv counts as a layer that does nothing more.
class LayerKernel : public Kernel {
 public:
  explicit LayerKernel(const Node& node);

  Strides input_strides(int input) const override {
    return input == kLayerData || input == kLayerResidual ? Strides::kRows : Strides::kPacked;
  }
  Strides output_strides() const override { return Strides::kRows; }

 protected:
  const EpilogueArgs& epilogue() const { return epilogue_; }

  // Such as "+residual+clamp", for the kernel's name.
  std::string epilogue_name() const;

 private:
  std::vector<float> scale_;
  std::vector<float> bias_;
  EpilogueArgs epilogue_;
};

}  // namespace cameo::cpu

#include "engine/executors/cpu/cpu.h"

#include "engine/executors/cpu/kernels.h"

namespace cameo {
namespace {

using namespace cpu;

// The first family that takes a node gets it.
constexpr const KernelFamily* kFamilies[] = {
    &kLinear,  &kMatMul,         &kDepthwise,   &kWinograd,     &kConvolution,     &kPooling,    &kAttention, &kSoftmax,
    &kNorm,    &kReduce,         &kElementwise, &kCopy,         &kGather,          &kPlainLoops, &kCast,      &kBlend,
    &kRegions, &kIntegerProduct, &kBlockMatMul, &kQuantization, &kFitQuantization, &kTrees};

const KernelFamily* family_for(const Node& node) {
  const auto* found = std::ranges::find_if(kFamilies, [&](const KernelFamily* family) { return family->takes(node); });
  return found == std::end(kFamilies) ? nullptr : *found;
}

class CpuExecutor final : public Executor {
 public:
  std::string_view name() const override { return "cpu"; }
  bool takes(const Node& node) const override { return family_for(node) != nullptr; }

  Kernels compile(std::span<const Node* const> nodes) const override {
    WeightStore store;
    Kernels kernels;
    for (const Node* node : nodes) kernels.push_back(family_for(*node)->compile(*node, store));
    return kernels;
  }
};

}  // namespace

const Executor& cpu_executor() {
  static const CpuExecutor executor;
  return executor;
}

}  // namespace cameo

// Products with weights of a few bits each. They stay packed in memory, which is what a decoder's speed depends on.

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/simd/integers.h"
#include "engine/executors/cpu/word_panels.h"
#include "ops/composites/quantized.h"

namespace cameo::cpu {
namespace {

enum Input { kRows, kWeights, kScales, kZeros };

class BlockMatMulKernel final : public Kernel {
 public:
  BlockMatMulKernel(const Node& node, WeightStore& store)
      : bits_(node.op.as<BlockMatMul>()->bits),
        block_size_(node.inputs[kWeights]->constant->shape()[2] * 8 / bits_),
        weights_(pack_words(*node.inputs[kWeights]->constant, simd_.panel_width, store)),
        scales_(pack_words(*node.inputs[kScales]->constant, simd_.panel_width, store)),
        zero_(node.inputs[kZeros]->scalar()),
        zeros_(zero_ ? nullptr : pack_words(*node.inputs[kZeros]->constant, simd_.panel_width, store)) {}

  std::string name() const override { return std::to_string(bits_) + "-bit linear"; }
  Strides input_strides(int input) const override { return input == kRows ? Strides::kRows : Strides::kPacked; }
  Strides output_strides() const override { return Strides::kRows; }

  // The rows of all requests share each pass over a panel.
  void run(std::span<const Call> calls, std::span<std::exception_ptr>, Team& team) const override {
    team.parallel_for(weights_->panel_count(), [&](int64_t panel, int) {
      BlockTile tile{.column = weights_->first_column(panel),
                     .columns = weights_->columns_in(panel),
                     .depth = calls[0].in[kRows].shape.back(),
                     .weights = weights_->panel<uint32_t>(panel),
                     .bits = bits_,
                     .block_size = block_size_,
                     .scales = scales_->panel<float>(panel),
                     .zeros = zeros_ ? zeros_->panel<float>(panel) : nullptr,
                     .zero = static_cast<float>(zero_.value_or(0))};
      for (const Call& call : calls) {
        const View &a = call.in[kRows], &out = call.out[0];
        for (int64_t row = 0, rows = a.size(0, a.rank() - 1); row < rows; ++row) {
          tile.a[tile.rows] = a.as<float>() + row * row_pitch(a);
          tile.out[tile.rows] = out.as<float>() + row * row_pitch(out);
          if (++tile.rows < kBlockTileRows) continue;
          simd_.multiply_blocks(tile);
          tile.rows = 0;
        }
      }
      if (tile.rows > 0) simd_.multiply_blocks(tile);
    });
  }

 private:
  void run_one(const Call& call, Team& team) const override { run({&call, 1}, {}, team); }

  const IntegerKernels& simd_ = integer_kernels();
  int bits_;
  int64_t block_size_;
  std::shared_ptr<const WordPanels> weights_;
  std::shared_ptr<const WordPanels> scales_;
  std::optional<double> zero_;
  std::shared_ptr<const WordPanels> zeros_;
};

bool takes(const Node& node) {
  if (!is_float32<BlockMatMul>(node)) return false;
  const ConstantPtr &weights = node.inputs[kWeights]->constant, &scales = node.inputs[kScales]->constant;
  const ConstantPtr& zeros = node.inputs[kZeros]->constant;
  return weights && scales && zeros && weights->size() > 0 && weights->shape()[2] % sizeof(uint32_t) == 0 &&
         (zeros->size() == 1 || zeros->shape() == scales->shape()) && node.inputs[kRows]->type.shape.back().constant();
}

}  // namespace

const KernelFamily kBlockMatMul{takes, compile_with_weights<BlockMatMulKernel>};

}  // namespace cameo::cpu

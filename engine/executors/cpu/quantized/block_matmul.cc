// This kernel multiplies by weights of a few bits each. They stay packed in memory, because a decoder's speed depends
// on how many bytes it reads.

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/quantized/word_panels.h"
#include "engine/executors/cpu/simd/integers.h"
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
        zeros_(zero_ ? nullptr : pack_words(*node.inputs[kZeros]->constant, simd_.panel_width, store)),
        rounds_(node.op.as<BlockMatMul>()->may_round && bits_ >= 4 && block_size_ % RoundedRun::kTerms == 0),
        shape_(node.inputs[kRows]->type.shape),
        depth_(*shape_.back().constant()),
        runs_(ceil_div(depth_, RoundedRun::kTerms)) {}

  std::string name() const override {
    return std::to_string(bits_) + "-bit linear" + (rounds_ ? std::string(", ") + simd_.dot_product : "");
  }
  Strides input_strides(int input) const override { return input == kRows ? Strides::kRows : Strides::kPacked; }
  Strides output_strides() const override { return Strides::kRows; }
  Dim scratch_bytes(int) const override {
    return rounds_ ? product(std::span(shape_).first(shape_.size() - 1)) * runs_ * sizeof(RoundedRun) : 0;
  }

  // The rows of all requests share each pass over a panel.
  void run(std::span<const Call> calls, std::span<std::exception_ptr>, Team& team) const override {
    // This many products take as long as a simple kernel takes for one element.
    constexpr int64_t kProductsPerElement = 16;
    int64_t rows = 0;
    for (const Call& call : calls) {
      if (rounds_) round_rows(call, team);
      rows += row_count(call);
    }
    parallel_ranges(team, weights_->panel_count(), rows * depth_ * simd_.panel_width / kProductsPerElement,
                    [&](int64_t first, int64_t last) {
                      for (int64_t panel = first; panel < last; ++panel) multiply(calls, panel);
                    });
  }

 private:
  void run_one(const Call& call, Team& team) const override { run({&call, 1}, {}, team); }

  RoundedRun* rounded(const Call& call, int64_t row) const {
    return reinterpret_cast<RoundedRun*>(call.scratch) + row * runs_;
  }

  void round_rows(const Call& call, Team& team) const {
    const View& a = call.in[kRows];
    parallel_ranges(team, row_count(call), depth_, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        simd_.round(a.as<float>() + row * row_pitch(a), depth_, bits_, rounded(call, row));
      }
    });
  }

  void multiply(std::span<const Call> calls, int64_t panel) const {
    BlockTile tile{.column = weights_->first_column(panel),
                   .columns = weights_->columns_in(panel),
                   .depth = depth_,
                   .weights = weights_->panel<uint32_t>(panel),
                   .bits = bits_,
                   .block_size = block_size_,
                   .scales = scales_->panel<float>(panel),
                   .zeros = zeros_ ? zeros_->panel<float>(panel) : nullptr,
                   .zero = static_cast<float>(zero_.value_or(0))};
    const auto multiply_tile = rounds_ ? simd_.multiply_rounded : simd_.multiply_floats;
    for (const Call& call : calls) {
      const int64_t a_pitch = row_pitch(call.in[kRows]), out_pitch = row_pitch(call.out[0]);
      for (int64_t row = 0, rows = row_count(call); row < rows; ++row) {
        tile.a[tile.rows] =
            rounds_ ? static_cast<void*>(rounded(call, row)) : call.in[kRows].as<float>() + row * a_pitch;
        tile.out[tile.rows] = call.out[0].as<float>() + row * out_pitch;
        if (++tile.rows < (rounds_ ? kRoundedTileRows : kFloatTileRows)) continue;
        checkpoint(depth_);
        multiply_tile(tile);
        tile.rows = 0;
      }
    }
    if (tile.rows > 0) multiply_tile(tile);
  }

  const IntegerKernels& simd_ = integer_kernels();
  int bits_;
  int64_t block_size_;
  std::shared_ptr<const WordPanels> weights_;
  std::shared_ptr<const WordPanels> scales_;
  std::optional<double> zero_;
  std::shared_ptr<const WordPanels> zeros_;
  bool rounds_;
  Shape shape_;
  int64_t depth_;
  int64_t runs_;  // A row has this many RoundedRuns.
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

// This kernel runs matrix products and convolutions of 8-bit integers with constant weights. Bytes are cheap to move,
// so the windows of a block of results are first copied out as plain rows (im2col).

#include <cstring>

#include "engine/executors/cpu/convolution/geometry.h"
#include "engine/executors/cpu/products/layer.h"
#include "engine/executors/cpu/quantized/quantize.h"
#include "engine/executors/cpu/quantized/word_panels.h"
#include "ops/composites/quantized.h"

namespace cameo::cpu {
namespace {

using enum IntegerProduct::Input;

// A block of rows should stay in L2 beside two panels, and be tall enough to spread the cost of fetching them.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kRowMultiple = 12;  // This is a multiple of the tile height on every instruction set.

// This many products take about 2 us. Less work is not worth handing to another thread.
constexpr int64_t kLeastWork = 1 << 19;

WeightLayout layout_of(const Node& node) {
  const Constant& weights = *node.inputs[kB]->constant;
  if (const std::optional<Conv>& conv = node.op.as<IntegerProduct>()->conv) return conv_layout(*conv, weights);
  const std::vector<int64_t>& shape = weights.shape();
  return {.channels = shape[0], .columns = shape[1], .channel_stride = shape[1], .column_stride = 1};
}

// Returns whether the convolution is a plain product of each pixel with the weights.
bool is_pointwise(const Conv& conv) {
  const Window& window = conv.window;
  const Shape no_pads(window.rank(), 0);
  return conv.groups == 1 && element_count(window.kernel) == 1 && element_count(window.strides) == 1 &&
         window.pads_before == no_pads && window.pads_after == no_pads;
}

class IntegerProductKernel final : public Kernel {
 public:
  IntegerProductKernel(const Node& node, WeightStore& store)
      : conv_(node.op.as<IntegerProduct>()->conv),
        has_windows_(conv_ && !is_pointwise(*conv_)),
        weights_(pack_bytes(*node.inputs[kB]->constant, layout_of(node), simd_.panel_width, store)),
        row_bytes_(round_up(weights_->layout.depth(), ByteRows::kPitchMultiple)),
        block_rows_(std::clamp<int64_t>(kBlockBytes / row_bytes_, kRowMultiple, kMaxByteRows)) {
    const Tensor zeros = node.inputs[kBZero]->constant->load().cast(DType::kInt32);
    const int32_t raised_by = node.inputs[kB]->type.dtype == DType::kInt8 ? 128 : 0;
    for (int64_t panel = 0; panel < weights_->panel_count(); ++panel) {
      for (int column = 0; column < simd_.panel_width; ++column) {
        const int64_t which = std::min(weights_->first_column(panel) + column, zeros.size() - 1);
        b_zeros_.push_back(zeros.values<int32_t>()[which] + raised_by);
      }
      add_column_sums(panel);
    }
  }

  std::string name() const override { return std::string(conv_ ? "int8 conv, " : "int8 linear, ") + simd_.dot_product; }
  Strides input_strides(int input) const override {
    return input == kB || input == kBZero ? Strides::kPacked : Strides::kDense;
  }
  Dim scratch_bytes(int threads) const override { return threads * block_bytes(); }

 private:
  // Returns the bytes that a block needs for its rows and, after them, their outliers.
  int64_t block_bytes() const { return block_rows_ * row_bytes_ / 8 * (8 + sizeof(ByteRows::Outlier)); }

  void add_column_sums(int64_t panel) {
    const uint8_t* term = weights_->panel<uint8_t>(panel);
    column_sums_.resize(column_sums_.size() + simd_.panel_width);
    const std::span<int32_t> sums = std::span(column_sums_).last(simd_.panel_width);
    for (int64_t word = 0; word < weights_->words; ++word) {
      for (int32_t& sum : sums) {
        sum += term[0] + term[1] + term[2] + term[3];
        term += 4;
      }
    }
  }

  void run_one(const Call& call, Team& team) const override {
    const int64_t rows = call.out[0].size(0, call.out[0].rank() - 1), tiles = ceil_div(rows, kRowMultiple);
    const int64_t groups = weights_->layout.groups, panels = weights_->panels_per_group();
    const int64_t blocks = ceil_div(tiles, block_rows_ / kRowMultiple);

    // Where there are few blocks, threads share one by its panels, and each copies the rows for itself.
    const int64_t work = rows * row_bytes_ * weights_->layout.columns;
    const int64_t wanted = team.size() > 1 ? std::min<int64_t>(2 * team.size(), ceil_div(work, kLeastWork)) : 1;
    const int64_t shares = std::min(panels, ceil_div(wanted, blocks * groups));

    team.parallel_for(blocks * groups * shares, [&](int64_t piece, int worker) {
      const int64_t index = piece / shares / groups, group = piece / shares % groups, share = piece % shares;
      const int64_t first = tiles * index / blocks * kRowMultiple;
      ByteRows block =
          copy_rows(call, group, first, std::min(rows, tiles * (index + 1) / blocks * kRowMultiple) - first,
                    call.scratch + worker * block_bytes());
      simd_.center(block);
      for (int64_t panel = panels * share / shares; panel < panels * (share + 1) / shares; ++panel) {
        multiply(block, first, group * panels + panel, call);
      }
    });
  }

  ByteRows copy_rows(const Call& call, int64_t group, int64_t first, int64_t count, std::byte* scratch) const {
    const bool is_signed = call.in[kA].dtype == DType::kInt8;
    const ByteRows block{.data = reinterpret_cast<uint8_t*>(scratch),
                         .pitch = row_bytes_,
                         .count = count,
                         .is_signed = is_signed,
                         .zero = is_signed ? *call.in[kAZero].as<int8_t>() : *call.in[kAZero].as<uint8_t>(),
                         .outliers = reinterpret_cast<ByteRows::Outlier*>(scratch + block_rows_ * row_bytes_)};
    const int64_t depth = weights_->layout.depth();
    if (depth < row_bytes_) std::memset(block.data, block.zero, count * row_bytes_);
    if (has_windows_) {
      copy_windows(block, first, call, group);
    } else {
      const uint8_t* a = call.in[kA].as<uint8_t>() + first * depth;
      for (int64_t i = 0; i < count; ++i) std::memcpy(block.data + i * row_bytes_, a + i * depth, depth);
    }
    return block;
  }

  // Taps in the padding read the zero point.
  void copy_windows(const ByteRows& block, int64_t first, const Call& call, int64_t group) const {
    const Images images(conv_->window, call);
    const WindowAxis down = images.y, across = images.x;
    const int64_t channels = weights_->layout.channels, pitch = call.in[kA].shape.back();
    const uint8_t* pixels = call.in[kA].as<uint8_t>() + group * channels;
    const bool taps_adjoin = across.dilation == 1 && channels == pitch;

    int64_t x = first % across.positions, y = first / across.positions % down.positions;
    int64_t image = first / across.positions / down.positions;
    for (int64_t i = 0; i < block.count; ++i, ++x) {
      if (x == across.positions) {
        x = 0;
        y = y + 1 < down.positions ? y + 1 : 0;
        image += y == 0;
      }
      const auto [top, bottom] = down.taps(y);
      const auto [left, right] = across.taps(x);
      uint8_t* row = block.data + i * row_bytes_;
      if (bottom - top < down.kernel || right - left < across.kernel) std::memset(row, block.zero, row_bytes_);

      const int64_t run = taps_adjoin ? right - left : 1;
      for (int64_t dy = top; dy < bottom; ++dy) {
        const int64_t start = (image * down.size + down.start(y) + dy * down.dilation) * across.size + across.start(x);
        for (int64_t dx = left; dx < right; dx += run) {
          std::memcpy(row + (dy * across.kernel + dx) * channels, pixels + (start + dx * across.dilation) * pitch,
                      run * channels);
        }
      }
    }
  }

  void multiply(const ByteRows& block, int64_t first, int64_t panel, const Call& call) const {
    static constexpr float kUnused = 0;
    const View& out = call.out[0];
    const int64_t column = weights_->first_column(panel);
    IntegerTile tile{.b = weights_->panel<uint32_t>(panel),
                     .columns = weights_->columns_in(panel),
                     .words = weights_->words,
                     .column_sums = &column_sums_[panel * simd_.panel_width],
                     .b_zeros = &b_zeros_[panel * simd_.panel_width],
                     .scale = &kUnused,
                     .bias = &kUnused,
                     .out = out.at(first * out.shape.back() + column),
                     .out_pitch = out.shape.back()};
    if (call.in.size() > kScale) {
      tile.result = IntegerTile::Result::kFloats;
      tile.scale_step = call.in[kScale].size() > 1;
      tile.bias_step = call.in[kBias].size() > 1;
      tile.scale = call.in[kScale].as<float>() + column * tile.scale_step;
      tile.bias = call.in[kBias].as<float>() + column * tile.bias_step;
    }
    if (call.in.size() > kYScale) {
      tile.result = IntegerTile::Result::kBytes;
      tile.quantization = quantization_at(call, kYScale);
    }
    simd_.multiply(block, tile);
  }

  const IntegerKernels& simd_ = integer_kernels();
  std::optional<Conv> conv_;
  bool has_windows_;
  std::shared_ptr<const WordPanels> weights_;
  int64_t row_bytes_;
  int64_t block_rows_;

  // These have an entry for each column of each panel.
  std::vector<int32_t> column_sums_;
  std::vector<int32_t> b_zeros_;
};

bool takes(const Node& node) {
  const IntegerProduct* op = node.op.as<IntegerProduct>();
  if (!op) return false;
  const ConstantPtr &weights = node.inputs[kB]->constant, &zeros = node.inputs[kBZero]->constant;
  if (!weights || !zeros || weights->size() == 0 || node.inputs[kAZero]->type.rank() > 0) return false;
  if (op->conv) return op->conv->window.rank() <= 2;
  return weights->shape().size() == 2 && (zeros->shape().size() < 2 || zeros->shape()[0] == 1);
}

}  // namespace

const KernelFamily kIntegerProduct{takes, compile_with_weights<IntegerProductKernel>};

}  // namespace cameo::cpu

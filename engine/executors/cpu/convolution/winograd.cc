// Winograd's transforms mix all the pixels of a patch, and multiply by numbers that are not round. So each result gets
// rounding errors from the whole patch, and none is exact. That is safe only where a direct sum would round about as
// much, so two conditions must hold:
//
// - The filters must look trained. Hand-made filters count, mask or find edges, so exact zeros and signs matter.
// - The patch must be uniform: none of its windows is all zeros, far fainter than the rest, or only round numbers.
//
// Any other layer, and any other patch, is summed directly.
#include "engine/executors/cpu/simd/winograd.h"

#include "engine/executors/cpu/convolution/geometry.h"
#include "engine/executors/cpu/products/gemm.h"

namespace cameo::cpu {
namespace {

// This many patches are transformed and multiplied together, which is enough to hide the fetching of the weights.
constexpr int kBlockPatches = 4 * kMaxTileRows;

// Transformed weights are four times as large. They are kept only for a layer with at most this many input times output
// channels. For a wider one, transforming them again for each block is as quick as reading them from memory.
constexpr int64_t kMostKept = 128 * 128;

int64_t patches_in(int64_t height, int64_t width) { return ceil_div(height, kPatchStep) * ceil_div(width, kPatchStep); }

bool keeps_weights(const Node& node) { return node.inputs[kLayerWeights]->constant->size() <= 9 * kMostKept; }

// Estimates the time as a share of the direct kernel's. As measured with AVX2, transforming the patches adds a fifth,
// and transforming the weights costs as much as ten more patches for each block.
double relative_cost(int64_t images, int64_t height, int64_t width, bool weights_kept) {
  const int64_t patches = images * patches_in(height, width);
  const int64_t work = patches + (weights_kept ? 0 : 10 * ceil_div(patches, kBlockPatches));
  return 1.2 * kPatchPoints * static_cast<double>(work) / static_cast<double>(9 * images * height * width);
}

// Runs 3 x 3 convolutions at stride 1. Each piece of work transforms a block of patches, multiplies each of their
// points by that point's weights, and transforms the products back, all within the cache.
class WinogradKernel final : public LayerKernel {
 public:
  WinogradKernel(const Node& node, std::shared_ptr<const PackedWeights> weights, std::vector<float> gains,
                 WeightStore& store)
      : LayerKernel(node),
        window_(conv_of(node).window),
        weights_(std::move(weights)),
        gains_(std::move(gains)),
        direct_(direct_convolution(node, store)),
        zeros_(weights_->layout.channels),
        patch_pitch_(round_up(weights_->layout.channels, kMaxLanes)),
        point_pitch_(kBlockPatches * patch_pitch_ + kMaxLanes),
        product_pitch_(kBlockPatches * tiles_.panel_width + kMaxLanes),
        weight_pitch_(weights_->layout.channels * tiles_.panel_width + kMaxLanes) {
    if (!keeps_weights(node)) return;
    kept_ = store.allocate(weights_->panels.size() * kPatchPoints * weight_pitch_ * sizeof(float));
    for (size_t panel = 0; panel < weights_->panels.size(); ++panel) {
      for (int row = 0; row < kPatchSide; ++row) transform_weights(panel, row, kept(panel, row));
    }
  }

  std::string name() const override { return "winograd conv" + epilogue_name(); }
  Dim scratch_bytes(int threads) const override { return threads * scratch_size() * sizeof(float); }

 private:
  struct Patch {
    PatchPixels pixels;
    PatchResults results;
  };

  int64_t scratch_size() const {
    return kPatchPoints * (point_pitch_ + product_pitch_) + (kept_ ? 0 : kPatchSide * weight_pitch_);
  }

  float* kept(size_t panel, int row) const {
    return reinterpret_cast<float*>(kept_.get()) + (panel * kPatchPoints + row * kPatchSide) * weight_pitch_;
  }

  const float* transform_weights(size_t number, int row, float* to) const {
    const PackedWeights::Panel& panel = weights_->panels[number];
    simd_.transform_weights(weights_->start(panel), weights_->layout.channels * panel.pitch, row, to, weight_pitch_);
    return to;
  }

  void run_one(const Call& call, Team& team) const override {
    const Images images(window_, call);
    const double cost = relative_cost(images.count, images.y.positions, images.x.positions, kept_ != nullptr);
    cost < direct_->relative_cost({&call, 1}) ? run_in_patches(call, images, team) : direct_->run({&call, 1}, {}, team);
  }

  void run_in_patches(const Call& call, const Images& images, Team& team) const {
    const int64_t patches = images.count * patches_in(images.y.positions, images.x.positions);
    const int64_t panels = std::ssize(weights_->panels), blocks = ceil_div(patches, kBlockPatches);
    // Each group of panels transforms its block again, so there are only enough groups to keep the threads evenly busy.
    const bool is_balanced = blocks % team.size() == 0 || blocks >= 8 * team.size();
    const int64_t groups = is_balanced ? 1 : std::min<int64_t>(panels, team.size());
    team.parallel_for(blocks * groups, [&](int64_t piece, int worker) {
      const int64_t block = piece % blocks, group = piece / blocks;
      float* points = reinterpret_cast<float*>(call.scratch) + worker * scratch_size();
      float* products = points + kPatchPoints * point_pitch_;
      Patch all[kBlockPatches];
      const Patch *uniform[kBlockPatches], *direct[kBlockPatches];
      int uniform_count = 0, direct_count = 0;
      for (int64_t number = patches * block / blocks; number < patches * (block + 1) / blocks; ++number) {
        Patch& patch = all[uniform_count + direct_count];
        locate(call, images, number, patch);
        // The transform goes first, since its arithmetic hides the fetching of the pixels.
        simd_.transform_patch(patch.pixels.all, weights_->layout.channels, points + uniform_count * patch_pitch_,
                              point_pitch_);
        const bool is_uniform = simd_.is_uniform(patch.pixels, weights_->layout.channels, gains_.data());
        (is_uniform ? uniform[uniform_count++] : direct[direct_count++]) = &patch;
      }
      for (int64_t number = panels * group / groups; number < panels * (group + 1) / groups; ++number) {
        const PackedWeights::Panel& panel = weights_->panels[number];
        if (uniform_count > 0) multiply(points, number, products, uniform_count);
        for (int i = 0; i < uniform_count; ++i) {
          simd_.store_patch(products + i * panel.pitch, product_pitch_, uniform[i]->results, epilogue(), panel.column,
                            panel.columns);
        }
        for (int i = 0; i < direct_count; ++i) sum_directly(*direct[i], panel);
      }
    });
  }

  void locate(const Call& call, const Images& images, int64_t number, Patch& patch) const {
    const WindowAxis &y = images.y, &x = images.x;
    const int64_t across = ceil_div(x.positions, kPatchStep), down = ceil_div(y.positions, kPatchStep);
    const int64_t left = number % across * kPatchStep, top = number / across % down * kPatchStep;
    const int64_t image = number / across / down, pitch = row_pitch(call.in[0]);

    const int64_t first_row = top - y.pad_before, first_column = left - x.pad_before;
    const float* corner = call.in[0].as<float>() + ((image * y.size + first_row) * x.size + first_column) * pitch;
    for (int i = 0; i < kPatchSide; ++i, corner += x.size * pitch) {
      const uint64_t width = static_cast<uint64_t>(first_row + i) < y.size ? x.size : 0;
#pragma GCC unroll 6
      for (int j = 0; j < kPatchSide; ++j) {
        patch.pixels.all[i * kPatchSide + j] =
            static_cast<uint64_t>(first_column + j) < width ? corner + j * pitch : zeros_.data();
      }
    }

    const int64_t height = std::min<int64_t>(kPatchStep, y.positions - top);
    const int64_t width = std::min<int64_t>(kPatchStep, x.positions - left);
    // Along an axis, the first three windows share pixel 2, and the fourth has pixel 3. At an edge there may be fewer.
    const int64_t middle = std::min<int64_t>(2, height - 1) * kPatchSide + std::min<int64_t>(2, width - 1);
    for (int i = 0; i < 4; ++i) patch.pixels.middle[i] = patch.pixels.all[middle + i / 2 * kPatchSide + i % 2];

    const LayerResults rows(call);
    patch.results = {};
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < width; ++j) {
        const int64_t row = (image * y.positions + top + i) * x.positions + left + j;
        patch.results.out[i * kPatchStep + j] = rows.out(row);
        patch.results.residual[i * kPatchStep + j] = rows.residual(row);
      }
    }
  }

  void sum_directly(const Patch& patch, const PackedWeights::Panel& panel) const {
    constexpr int kResults = kPatchStep * kPatchStep;
    const float *taps[9 * kResults], *residuals[kResults];
    float* outs[kResults];
    int count = 0;
    for (int i = 0; i < kResults; ++i) {
      if (!patch.results.out[i]) continue;
      for (int tap = 0; tap < 9; ++tap) {
        taps[tap * kResults + count] =
            patch.pixels.all[(i / kPatchStep + tap / 3) * kPatchSide + i % kPatchStep + tap % 3];
      }
      outs[count] = patch.results.out[i];
      residuals[count++] = patch.results.residual[i];
    }
    Tile tile{.a_pitch = kResults,
              .runs = 9,
              .depth = weights_->layout.channels,
              .b = weights_->start(panel),
              .column = panel.column,
              .columns = panel.columns,
              .epilogue = &epilogue()};
    for (int64_t done = 0, left = tiles_.tiles_for(count); left > 0; done += tile.rows, --left) {
      tile.rows = tiles_.next_height(count - done, left);
      tile.a = taps + done;
      tile.c = outs + done;
      tile.residual = residuals + done;
      tiles_.multiply(tile);
    }
    tiles_.epilogue_of_rows(outs, residuals, count, epilogue(), panel.column, panel.columns);
  }

  void multiply(const float* points, size_t number, float* products, int patches) const {
    const PackedWeights::Panel& panel = weights_->panels[number];
    const int64_t channels = weights_->layout.channels, tiles = tiles_.tiles_for(patches);
    const float* a[kBlockPatches];
    float* c[kBlockPatches];
    for (int i = 0; i < patches; ++i) {
      a[i] = points + i * patch_pitch_;
      c[i] = products + i * panel.pitch;
    }
    Tile tile{.depth = channels, .columns = static_cast<int>(panel.pitch)};
    // The tiles fetch the next point's weights if those are kept, and else the next panel's taps.
    const auto* ahead = reinterpret_cast<const std::byte*>(weights_->start(panel) + weights_->rows() * panel.pitch);
    const int64_t step = ceil_div(panel.pitch * int64_t{sizeof(float)}, kept_ ? tiles : 4 * tiles);
    const float* b = nullptr;
    for (int point = 0; point < kPatchPoints; ++point) {
      if (const int row = point / kPatchSide; point % kPatchSide == 0) {
        b = kept_ ? kept(number, row) : transform_weights(number, row, products + kPatchPoints * product_pitch_);
      }
      tile.b = std::exchange(b, b + weight_pitch_);
      tile.a_offset = point * point_pitch_;
      tile.column = point * product_pitch_;
      if (kept_) ahead = reinterpret_cast<const std::byte*>(b);
      for (int64_t done = 0, left = tiles; left > 0; done += tile.rows, --left) {
        tile.rows = tiles_.next_height(patches - done, left);
        tile.a = a + done;
        tile.c = c + done;
        tile.ahead = {std::exchange(ahead, ahead + step * channels), step};
        tiles_.multiply(tile);
      }
    }
  }

  const TileKernels& tiles_ = tile_kernels();
  const WinogradKernels& simd_ = winograd_kernels();
  Window window_;
  std::shared_ptr<const PackedWeights> weights_;
  std::vector<float> gains_;         // Each input channel has the sum of the squares of its weights.
  std::shared_ptr<std::byte> kept_;  // These are the transformed weights, by panel and point.
  std::unique_ptr<GemmKernel> direct_;
  std::vector<float> zeros_;  // A pixel outside the image reads these.

  // A spare cache line lies between points, so that the points of one patch do not compete for one cache set.
  int64_t patch_pitch_;
  int64_t point_pitch_;
  int64_t product_pitch_;
  int64_t weight_pitch_;
};

bool suits_winograd(const Node& node) {
  if (!is_convolution(node)) return false;
  const Conv& conv = conv_of(node);
  const std::vector<int64_t> ones{1, 1}, &shape = node.inputs[kLayerWeights]->constant->shape();
  if (conv.window.kernel != std::vector<int64_t>{3, 3} || conv.window.strides != ones ||
      conv.window.dilations != ones || conv.groups != 1 || std::min(shape[0], shape[1]) < kMaxLanes) {
    return false;
  }
  const Shape& result = node.outputs[0]->type.shape;
  const std::optional<int64_t> height = result[1].constant(), width = result[2].constant();
  return !height || !width || relative_cost(kBlockPatches, *height, *width, true) < 0.8;
}

std::unique_ptr<Kernel> compile_winograd(const Node& node, WeightStore& store) {
  // Smaller gains would make subnormal numbers, which are slow.
  constexpr float kLeastGain = 1e-20f;
  const std::shared_ptr<const PackedWeights> weights =
      pack_weights(*node.inputs[kLayerWeights]->constant, conv_layout(node), Halving::kNever, tile_kernels(), store);
  std::vector<float> gains(weights->layout.channels, kLeastGain);
  for (const PackedWeights::Panel& panel : weights->panels) {
    if (!winograd_kernels().survey_weights(weights->start(panel), std::ssize(gains), panel.pitch, gains.data())) {
      return direct_convolution(node, store);
    }
  }
  return std::make_unique<WinogradKernel>(node, weights, std::move(gains), store);
}

}  // namespace

const KernelFamily kWinograd{suits_winograd, compile_winograd};

}  // namespace cameo::cpu

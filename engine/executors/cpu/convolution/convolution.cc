#include "engine/executors/cpu/convolution/geometry.h"
#include "engine/executors/cpu/products/gemm.h"

namespace cameo::cpu {
namespace {

// A convolution is shallow if it has so few channels that a pointer for each tap would cost too much. Its image is then
// copied with the padding, so that each row of the window is contiguous. The copy can read a channels-first image just
// as well.
bool is_shallow(const Node& node) {
  const Conv& conv = conv_of(node);
  return conv.groups == 1 && node.inputs[kLayerWeights]->constant->shape()[1] < kMaxLanes &&
         conv.window.kernel.back() > 1 && conv.window.dilations.back() == 1 && !conv.window.may_crop();
}

// A convolution uses each weight many times, so 16-bit weights pay only if they also halve the arithmetic.
Halving halving_for(const WeightStore& store) {
  return store.may_round() && tile_kernels().multiplies_bf16x2 ? Halving::kAlways : Halving::kNever;
}

class ConvolutionKernel final : public GemmKernel {
 public:
  ConvolutionKernel(const Node& node, WeightStore& store, bool may_pair = true)
      : GemmKernel(node, layout_of(node, may_pair), taps_of(node), halving_for(store), store),
        window_(conv_of(node).window),
        is_shallow_(is_shallow(node)),
        padded_(node.inputs[0]->type.shape) {
    for (int i = 0; i < window_.rank(); ++i)
      padded_[i + 1] = padded_[i + 1] + window_.pads_before[i] + window_.pads_after[i];
  }

  std::string name() const override {
    return (is_shallow_ ? "shallow conv" : "conv") + epilogue_name() + weights_name();
  }
  Dim scratch_bytes(int) const override { return is_shallow_ ? product(padded_) * sizeof(float) : 0; }
  Strides input_strides(int input) const override {
    return input == kLayerData && is_shallow_ ? Strides::kAny : GemmKernel::input_strides(input);
  }

  void run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const override {
    for (size_t i = 0; is_shallow_ && i < calls.size(); ++i) copy_with_padding(calls[i], team);
    GemmKernel::run(calls, errors, team);
  }

 private:
  static WeightLayout layout_of(const Node& node, bool may_pair) {
    WeightLayout layout = conv_layout(node);
    layout.may_pair = may_pair && layout.depth() / std::ssize(taps_of(node)) % 2 == 0;
    return layout;
  }

  static std::vector<Tap> taps_of(const Node& node) {
    const Window& window = conv_of(node).window;
    std::vector<Tap> taps;
    for (int64_t y = 0; y < (window.rank() == 2 ? window.kernel[0] : 1); ++y) {
      for (int64_t x = 0; x < (is_shallow(node) ? 1 : window.kernel.back()); ++x) {
        taps.push_back({y * window.dilations[0], x * window.dilations.back()});
      }
    }
    return taps;
  }

  static WindowAxis without_padding(WindowAxis axis) {
    axis.size += std::exchange(axis.pad_before, 0) + std::exchange(axis.pad_after, 0);
    return axis;
  }

  void copy_with_padding(const Call& call, Team& team) const {
    const View& in = call.in[0];
    const Images images(window_, call);
    const int64_t channels = in.shape.back(), height = without_padding(images.y).size;
    const int64_t line = without_padding(images.x).size * channels, pixel_stride = in.strides[in.rank() - 2];
    parallel_ranges(team, images.count * height, line, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        float* const start = reinterpret_cast<float*>(call.scratch) + row * line;
        const int64_t y = row % height - images.y.pad_before, width = y >= 0 && y < images.y.size ? images.x.size : 0;
        float* const pixels = std::fill_n(start, images.x.pad_before * channels, 0.0f);
        std::fill(pixels + width * channels, start + line, 0.0f);
        const float* from = in.as<float>() + row / height * in.strides[0] + y * in.strides[1];
        copy_matrix(tile_kernels(), {const_cast<float*>(from), width, channels, pixel_stride, in.strides.back()},
                    pixels);
      }
    });
  }

  Windows windows_of(const Call& call) const override {
    const View& in = call.in[0];
    const Images images(window_, call);
    if (!is_shallow_) return {in.as<float>(), row_pitch(in), images.y, images.x, LayerResults(call)};
    return {reinterpret_cast<float*>(call.scratch), in.shape.back(), without_padding(images.y),
            without_padding(images.x), LayerResults(call)};
  }

  Window window_;
  bool is_shallow_;
  Shape padded_;
};

}  // namespace

std::unique_ptr<GemmKernel> direct_convolution(const Node& node, WeightStore& store) {
  return std::make_unique<ConvolutionKernel>(node, store, false);
}

const KernelFamily kConvolution{is_convolution, compile_with_weights<ConvolutionKernel>};

}  // namespace cameo::cpu

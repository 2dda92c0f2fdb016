#include "engine/executors/cpu/gemm.h"

namespace cameo::cpu {
namespace {

// With few channels a tap is too short a run to be worth its pointer. The image is then copied with its padding, so
// that each row of the window is one run; and the copy takes a channels-first image just as well.
bool is_shallow(const Node& node) {
  const Conv& conv = conv_of(node);
  const auto is_padding = [](const Dim& pad) { return pad.lowest() >= 0; };
  return conv.groups == 1 && node.inputs[kLayerWeights]->constant->shape()[1] < kMaxLanes &&
         conv.window.kernel.back() > 1 && conv.window.dilations.back() == 1 &&
         std::ranges::all_of(conv.window.pads_before, is_padding) &&
         std::ranges::all_of(conv.window.pads_after, is_padding);
}

// A convolution uses each weight many times, so halving them pays only if it also halves the arithmetic.
Halving halving_for(const WeightStore& store) {
  return store.may_round() && tile_kernels().multiplies_pairs ? Halving::kAlways : Halving::kNever;
}

class ConvolutionKernel final : public GemmKernel {
 public:
  ConvolutionKernel(const Node& node, WeightStore& store)
      : GemmKernel(node, conv_layout(node), taps_of(node), halving_for(store), store),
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

  static Sweep without_padding(Sweep sweep) {
    sweep.size += std::exchange(sweep.pad_before, 0) + std::exchange(sweep.pad_after, 0);
    return sweep;
  }

  void copy_with_padding(const Call& call, Team& team) const {
    const View& in = call.in[0];
    const Images images(window_, call);
    const int64_t channels = in.shape.back(), height = without_padding(images.y).size;
    const int64_t line = without_padding(images.x).size * channels, pixel_stride = in.strides[in.rank() - 2];
    parallel_ranges(team, images.count * height, line, [&](int64_t first, int64_t last) {
      float* lines = reinterpret_cast<float*>(call.scratch);
      std::fill(lines + first * line, lines + last * line, 0.0f);
      for (int64_t row = first; row < last; ++row) {
        const int64_t y = row % height - images.y.pad_before;
        if (y < 0 || y >= images.y.size) continue;
        const float* from = in.as<float>() + row / height * in.strides[0] + y * in.strides[1];
        float* to = lines + row * line + images.x.pad_before * channels;
        for (int64_t channel = 0; channel < channels; ++channel, from += in.strides.back()) {
          for (int64_t x = 0; x < images.x.size; ++x) to[x * channels + channel] = from[x * pixel_stride];
        }
      }
    });
  }

  void locate_rows(const Call& call, int64_t first, std::span<Row> rows) const override {
    const Results results(call);
    const Images images(window_, call);
    const Sweep down = is_shallow_ ? without_padding(images.y) : images.y;
    const Sweep across = is_shallow_ ? without_padding(images.x) : images.x;
    const float* data = is_shallow_ ? reinterpret_cast<float*>(call.scratch) : call.in[0].as<float>();
    const int64_t pitch = is_shallow_ ? call.in[0].shape.back() : row_pitch(call.in[0]);

    int64_t x = first % across.positions, y = first / across.positions % down.positions;
    int64_t image = first / across.positions / down.positions;
    for (Row& row : rows) {
      const float* corner = data + ((image * down.size + down.start(y)) * across.size + across.start(x)) * pitch;
      row = {
          corner, results.out(first), results.residual(first), down.start(y), across.start(x), down.size, across.size,
          pitch};
      ++first;
      if (++x < across.positions) continue;
      x = 0;
      if (++y < down.positions) continue;
      y = 0;
      ++image;
    }
  }

  Window window_;
  bool is_shallow_;
  Shape padded_;
};

}  // namespace

std::unique_ptr<GemmKernel> direct_convolution(const Node& node, WeightStore& store) {
  return std::make_unique<ConvolutionKernel>(node, store);
}

const KernelFamily kConvolution{is_convolution, compile_with_weights<ConvolutionKernel>};

}  // namespace cameo::cpu

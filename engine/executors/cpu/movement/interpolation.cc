// These kernels compute weighted sums of whole pixels or lines, for resizing, grid sampling and RoiAlign.

#include <algorithm>

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/simd/blends.h"
#include "ops/composites/blend.h"
#include "ops/primitives/movement.h"

namespace cameo::cpu {
namespace {

class BlendKernel final : public Kernel {
 public:
  explicit BlendKernel(const Node& node) : axis_(node.op.as<Blend>()->axis) {}

  std::string name() const override { return "blend"; }

 private:
  void run_one(const Call& call, Team& team) const override {
    constexpr int64_t kTapsAtOnce = 4;
    const View& x = call.in[0];
    const int64_t* places = call.in[1].as<int64_t>();
    const float* weights = call.in[2].as<float>();
    const int64_t taps = call.in[1].shape[0], count = call.in[1].shape[1];
    const int64_t length = x.shape[axis_], inner = x.size(axis_ + 1, x.rank());
    for (const int64_t place : std::span(places, taps * count)) checked_index(place, length);

    parallel_ranges(team, x.size(0, axis_) * count, taps * inner, [&](int64_t first, int64_t last) {
      const float* from = x.as<float>() + first / count * length * inner;
      for (int64_t item = first, i = first % count; item < last; ++item) {
        float* to = call.out[0].as<float>() + item * inner;
        bool is_begun = false;
        for (int64_t done = 0; done < taps; done += kTapsAtOnce) {
          PixelShare shares[kTapsAtOnce];
          size_t some = 0;
          for (int64_t tap = done, at = done * count + i; tap < std::min(done + kTapsAtOnce, taps);
               ++tap, at += count) {
            shares[some] = {places[at] < 0 ? places[at] + length : places[at], weights[at]};
            some += weights[at] != 0;
          }
          blend_(from, {shares, some}, 1, is_begun, to, inner);
          is_begun |= some > 0;
        }
        if (!is_begun) std::fill_n(to, inner, 0.0f);
        if (++i < count) continue;
        i = 0;
        from += length * inner;
      }
    });
  }

  BlendRows blend_ = row_blender();
  int axis_;
};

bool is_blend(const Node& node) { return is_float32<Blend>(node) && node.inputs[1]->type.shape[0].lowest() > 0; }

class RegionKernel final : public Kernel {
 public:
  explicit RegionKernel(const Node& node) : op_(*node.op.as<PoolRegions>()) {}

  std::string name() const override { return "aligned regions"; }

 private:
  void run_one(const Call& call, Team& team) const override {
    const View& x = call.in[0];
    const int64_t channels = x.shape[3], line = x.size(2, 4);
    for (int64_t region = 0; region < call.in[1].shape[0]; ++region) {
      const float* corners = call.in[1].as<float>() + 4 * region;
      const float* image = x.as<float>() + checked_index(call.in[2].as<int64_t>()[region], x.shape[0]) * x.size(1, 4);
      const std::vector<RegionBin> columns = op_.bins_along(corners[0], corners[2], op_.columns, x.shape[2]);
      const std::vector<RegionBin> rows = op_.bins_along(corners[1], corners[3], op_.rows, x.shape[1]);
      const int64_t bins = op_.rows * op_.columns, taps = std::ssize(rows[0].taps) * std::ssize(columns[0].taps);
      parallel_ranges(team, bins, taps * channels, [&](int64_t first, int64_t last) {
        for (int64_t bin = first; bin < last; ++bin) {
          float* out = call.out[0].as<float>() + (region * bins + bin) * channels;
          std::fill_n(out, channels, 0.0f);
          for (const auto& [y, weight] : rows[bin / op_.columns].taps) {
            blend_(image + y * line, columns[bin % op_.columns].taps, static_cast<float>(weight), true, out, channels);
          }
        }
      });
    }
  }

  BlendRows blend_ = row_blender();
  PoolRegions op_;
};

bool is_mean_of_regions(const Node& node) {
  return is_float32<PoolRegions>(node) && node.op.as<PoolRegions>()->fn == RegionFn::kAlignedMean;
}

}  // namespace

const KernelFamily kBlend{is_blend, compile_as<BlendKernel>};
const KernelFamily kRegions{is_mean_of_regions, compile_as<RegionKernel>};

}  // namespace cameo::cpu

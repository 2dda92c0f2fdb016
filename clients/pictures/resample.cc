#include "clients/pictures/resample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "clients/formats/bad_input.h"
#include "ops/media/image.h"

namespace cameo {
namespace {

// Pillow's weights have this many bits after the point.
constexpr int kFractionBits = 22;

double radius_of(Filter filter) { return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1; }

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  // This is Keys' cubic, with a = -1/2.
  if (filter == Filter::kBicubic) return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  return 1 - x;
}

// Holds the weights of the consecutive source pixels that make one pixel of the result. A pixel of padding has none.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

Taps taps_for(int64_t position, int64_t source, int64_t scaled, Filter filter) {
  if (position < 0 || position >= scaled) return {};
  const double step = 1.0 * source / scaled, centre = (position + 0.5) * step;
  const double spread = filter == Filter::kOpenCv ? 1 : std::max(step, 1.0), reach = radius_of(filter) * spread;
  const int64_t first = std::max<int64_t>(std::lround(centre - reach), 0),
                end = std::min<int64_t>(std::lround(centre + reach), source);

  std::vector<double> weights;
  for (int64_t i = first; i < end; ++i) weights.push_back(weight_at(filter, (i + 0.5 - centre) / spread));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Taps taps{first};
  for (const double weight : weights) taps.weights.push_back(std::lround(weight / total * (1 << kFractionBits)));
  return taps;
}

template <typename Level>
Tensor along(int axis, const Tensor& picture, const Placement& placement, Filter filter) {
  constexpr int64_t kWhite = std::numeric_limits<Level>::max();
  const auto side = [axis](Size size) { return axis == 0 ? size.height : size.width; };
  const int64_t source = picture.shape()[axis], count = side(placement.window);
  const int64_t start = axis == 0 ? placement.top : placement.left;
  std::vector<Taps> all_taps(count);
  for (int64_t i = 0; i < count; ++i) all_taps[i] = taps_for(start + i, source, side(placement.scaled), filter);

  std::vector<int64_t> shape = picture.shape();
  shape[axis] = count;
  Tensor result(picture.dtype(), shape);
  const int64_t stride = axis == 0 ? shape[1] * shape[2] : shape[2];
  const std::span<const Level> levels = picture.values<Level>();
  Level* next = result.values<Level>().data();
  for (int64_t line = 0; line < picture.size(); line += source * stride) {
    for (const auto& [first, weights] : all_taps) {
      for (int64_t i = 0; i < stride; ++i) {
        int64_t sum = 1 << (kFractionBits - 1);
        for (size_t k = 0; k < weights.size(); ++k)
          sum += int64_t{weights[k]} * levels[line + (first + k) * stride + i];
        *next++ =
            weights.empty() ? placement.padding * kWhite / 255 : std::clamp<int64_t>(sum >> kFractionBits, 0, kWhite);
      }
    }
  }
  return result;
}

}  // namespace

Tensor resampled(const Tensor& picture, const Placement& placement, Filter filter) {
  const auto [height, width] = placement.window;
  if (std::min({height, width, placement.scaled.height, placement.scaled.width}) < 1 ||
      std::max(height, width) > DecodeImage::kLongestSide) {
    throw bad_input("each side of a picture must have from 1 to {} pixels", DecodeImage::kLongestSide);
  }
  const auto pass = picture.dtype() == DType::kUint8 ? along<uint8_t> : along<uint16_t>;
  return pass(0, pass(1, picture, placement, filter), placement, filter);
}

}  // namespace cameo

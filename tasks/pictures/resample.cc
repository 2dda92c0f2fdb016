#include "tasks/pictures/resample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "ops/media/image.h"
#include "tasks/support/errors.h"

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

// Returns the taps for each pixel of the window along an axis, which is 0 for the height and 1 for the width.
std::vector<Taps> taps_along(int axis, const Tensor& picture, const Placement& placement, Filter filter) {
  const auto side = [axis](Size size) { return axis == 0 ? size.height : size.width; };
  const int64_t start = axis == 0 ? placement.top : placement.left;
  std::vector<Taps> taps(side(placement.window));
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    taps[i] = taps_for(start + i, picture.shape()[axis], side(placement.scaled), filter);
  }
  return taps;
}

// Sums hold a level with kFractionBits after the point, and room for a filter's overshoot.
template <typename Level>
using Sum = std::conditional_t<sizeof(Level) == 1, int32_t, int64_t>;

template <typename Level>
Level rounded(Sum<Level> sum) {
  return std::clamp<Sum<Level>>((sum + (1 << (kFractionBits - 1))) >> kFractionBits, 0,
                                std::numeric_limits<Level>::max());
}

// Scales the rows first and then the columns, and rounds after each, as Pillow does.
template <typename Level, int kChannels>
void scale_in_two_passes(const Tensor& picture, std::span<const Taps> down, std::span<const Taps> across,
                         Tensor& result) {
  const int64_t rows = picture.shape()[0], own_line = picture.shape()[1] * kChannels, line = across.size() * kChannels;
  Tensor narrowed(picture.dtype(), {rows, line});
  Level* next = narrowed.values<Level>().data();
  for (int64_t row = 0; row < rows; ++row) {
    checkpoint(own_line + line);
    const Level* levels = &picture.values<Level>()[row * own_line];
    for (const auto& [first, weights] : across) {
      Sum<Level> sums[kChannels] = {};
      for (const Level* pixel = levels + first * kChannels; const Sum<Level> weight : weights) {
        for (Sum<Level>& sum : sums) sum += weight * *pixel++;
      }
      next = std::ranges::transform(sums, next, rounded<Level>).out;
    }
  }
  next = result.values<Level>().data();
  std::vector<Sum<Level>> sums;
  for (const auto& [first, weights] : down) {
    checkpoint(line * std::ssize(weights));
    sums.assign(line, 0);
    for (const Level* level = &narrowed.values<Level>()[first * line]; const Sum<Level> weight : weights) {
      for (Sum<Level>& sum : sums) sum += weight * *level++;
    }
    next = std::ranges::transform(sums, next, rounded<Level>).out;
  }
}

// Holds the two source pixels that OpenCV mixes, and their weights, which have 11 bits after the point.
struct Pair {
  std::array<int64_t, 2> pixels;
  std::array<int32_t, 2> weights;
};

std::vector<Pair> pairs_for(int64_t start, int64_t count, int64_t source, int64_t scaled) {
  std::vector<Pair> pairs(count);
  for (int64_t i = 0; i < count; ++i) {
    // The place is rounded to a float on purpose, as it is there.
    const auto place = static_cast<float>((start + i + 0.5) * (1 / (1.0 * scaled / source)) - 0.5);
    const auto first = static_cast<int64_t>(std::floor(place));
    const float share = place - std::floor(place);
    const auto inside = [&](int64_t pixel) { return std::clamp<int64_t>(pixel, 0, source - 1); };
    const auto fixed = [](float weight) { return static_cast<int32_t>(std::lrint(weight * (1 << 11))); };
    pairs[i] = {{inside(first), inside(first + 1)}, {fixed(1 - share), fixed(share)}};
  }
  return pairs;
}

// OpenCV drops a few bits of each product, and rounds only at the end.
void scale_as_opencv(const Tensor& picture, const Placement& placement, Tensor& result) {
  const auto& [scaled, window, top, left, padding] = placement;
  const int64_t channels = picture.shape()[2], line = picture.shape()[1] * channels;
  const std::vector<Pair> across = pairs_for(left, window.width, picture.shape()[1], scaled.width);
  const uint8_t* levels = picture.values<uint8_t>().data();
  uint8_t* next = result.values<uint8_t>().data();
  for (const Pair& rows : pairs_for(top, window.height, picture.shape()[0], scaled.height)) {
    checkpoint(10 * window.width);
    for (const Pair& columns : across) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto part = [&](int which) {
          const uint8_t* row = levels + rows.pixels[which] * line + channel;
          const int32_t mixed = columns.weights[0] * row[columns.pixels[0] * channels] +
                                columns.weights[1] * row[columns.pixels[1] * channels];
          return (rows.weights[which] * (mixed >> 4)) >> 16;
        };
        *next++ = std::min((part(0) + part(1) + 2) >> 2, UINT8_MAX);
      }
    }
  }
}

template <typename Level>
void pad(std::span<const Taps> down, std::span<const Taps> across, uint8_t padding, Tensor& result) {
  const int64_t channels = result.shape()[2];
  Level* next = result.values<Level>().data();
  for (const Taps& row : down) {
    for (const Taps& column : across) {
      const bool is_outside = row.weights.empty() || column.weights.empty();
      if (is_outside) std::fill_n(next, channels, padding * std::numeric_limits<Level>::max() / UINT8_MAX);
      next += channels;
    }
  }
}

}  // namespace

Tensor resampled(const Tensor& picture, const Placement& placement, Filter filter) {
  const auto [height, width] = placement.window;
  if (std::min({height, width, placement.scaled.height, placement.scaled.width}) < 1 ||
      std::max(height, width) > DecodeImage::kLongestSide) {
    reject("each side of a picture must have from 1 to {} pixels", DecodeImage::kLongestSide);
  }
  const std::vector<Taps> down = taps_along(0, picture, placement, filter),
                          across = taps_along(1, picture, placement, filter);
  const bool is_deep = picture.dtype() == DType::kUint16, is_grey = picture.shape()[2] == 1;
  Tensor result(picture.dtype(), {height, width, picture.shape()[2]});
  if (is_deep) {
    scale_in_two_passes<uint16_t, 1>(picture, down, across, result);
  } else if (filter == Filter::kOpenCv) {
    scale_as_opencv(picture, placement, result);
  } else {
    (is_grey ? scale_in_two_passes<uint8_t, 1> : scale_in_two_passes<uint8_t, 3>)(picture, down, across, result);
  }
  (is_deep ? pad<uint16_t> : pad<uint8_t>)(down, across, placement.padding, result);
  return result;
}

}  // namespace cameo

#include "tasks/pictures/picture_layout.h"

#include <re2/re2.h>

#include <algorithm>
#include <tuple>

#include "tasks/pictures/resample.h"
#include "tasks/support/errors.h"
#include "tasks/support/port.h"

namespace cameo {
namespace {

constexpr int kColours = 3;

// Returns the axis of the height and that of the channels.
std::pair<int, int> axes_of(const Port& port, const std::vector<int64_t>& shape) {
  const int rank = std::ssize(shape);
  const auto has_channels = [&](int axis) {
    const auto& [size, name] = (*port.shape)[axis];
    return size == 1 || size == kColours || (size < 0 && RE2::FullMatch(name, "(?i)c|.*channels?"));
  };
  if (is_float(port.dtype) || is_integer(port.dtype)) {
    if (rank == 3 || rank == 4) {
      if (has_channels(rank - 3)) return {rank - 2, rank - 3};
      if (has_channels(rank - 1)) return {rank - 3, rank - 1};
    }
    if (rank == 4 && (*port.shape)[1].size < 0) return {2, 1};
    if (rank == 2 || (rank == 3 && (*port.shape)[0].size < 0)) return {rank - 2, -1};
  }
  reject("input '{}' is {} {}, and a picture needs numbers with a height, a width and 1 or 3 channels", port.name,
         describe_type(port), describe_shape(port));
}

// Returns the luma of ITU-R BT.601, computed with 16 fractional bits as in Pillow.
Tensor grey(const Tensor& pixels) {
  if (pixels.shape()[2] == 1) return pixels;
  Tensor levels(DType::kUint8, {pixels.shape()[0], pixels.shape()[1], 1});
  const uint8_t* pixel = pixels.values<uint8_t>().data();
  for_each_piece(0, levels.size(), [&](int64_t first, int64_t last) {
    for (uint8_t& level : levels.values<uint8_t>().subspan(first, last - first)) {
      level = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
      pixel += kColours;
    }
  });
  return levels;
}

bool is_alike_in_all_colours(const Normalization& normalization) {
  return std::ranges::count(normalization.mean, normalization.mean[0]) == kColours &&
         std::ranges::count(normalization.deviation, normalization.deviation[0]) == kColours;
}

}  // namespace

PictureLayout::PictureLayout(const Port& port, const std::map<std::string, int64_t>& dimensions) {
  for (const auto& [size, name] : port.shape.value_or(std::vector<Extent>())) {
    shape_.push_back(size < 0 && dimensions.contains(name) ? dimensions.at(name) : size);
  }
  std::tie(height_axis_, channel_axis_) = axes_of(port, shape_);
  if (is_grey() || shape_[channel_axis_] < 0 || shape_[channel_axis_] == kColours) return;
  reject("a picture has 1 or 3 channels, not {}", shape_[channel_axis_]);
}

bool PictureLayout::takes(Size picture) const {
  const auto [height, width] = size();
  return (height < 0 || height == picture.height) && (width < 0 || width == picture.width);
}

Tensor PictureLayout::tensor_of(const Tensor& pixels, const Preprocessing& steps) const {
  const Normalization& normalization = *steps.normalization;
  const double scale = normalization.scale;
  if (is_grey() && !is_alike_in_all_colours(normalization)) {
    reject("the input is grey, but its normalization differs between red, green and blue");
  }
  const Placement placement = steps.fitting({pixels.shape()[0], pixels.shape()[1]});
  const Tensor fitted = resampled(is_grey() ? grey(pixels) : pixels, placement, steps.filter).cast(DType::kFloat32);

  const int64_t count = placement.window.height * placement.window.width;
  const int64_t channels = is_grey() ? 1 : kColours, stored = fitted.shape()[2];
  std::vector<int64_t> shape(shape_.size(), 1);
  shape[height_axis_] = placement.window.height;
  shape[height_axis_ + 1] = placement.window.width;
  if (channel_axis_ >= 0) shape[channel_axis_] = channels;

  // White in 16 bits is 257 times white in 8. Levels that are not to be scaled stay as they are.
  const double step = pixels.dtype() == DType::kUint16 && scale != 1 ? scale / 257 : scale;
  Tensor result(DType::kFloat32, shape);
  const std::span<const float> levels = fitted.values<float>();
  const std::span<float> values = result.values<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t colour = steps.is_bgr ? channels - 1 - channel : channel;
    for_each_piece(0, count, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        values[channel_axis_ > height_axis_ ? i * channels + channel : channel * count + i] =
            (levels[i * stored + colour % stored] * step - normalization.mean[colour]) /
            normalization.deviation[colour];
      }
    });
  }
  return result;
}

}  // namespace cameo

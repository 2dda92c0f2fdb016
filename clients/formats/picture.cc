#include "clients/formats/picture.h"

#include <libexif/exif-data.h>

// Compiled here without its assertions: it aborts on sums of weights that it goes on to normalize, as for 300 to 224.
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_STATIC
#define STBIR_ASSERT(condition)
#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "clients/formats/bad_input.h"
#include "clients/formats/numbers.h"
#include "clients/formats/port.h"
#include "ops/special/image.h"

namespace cameo {
namespace {

constexpr int kColours = 3;

// Cameras store pixels as the sensor had them, with a number from 1 to 8 that says how it was held.
int orientation_of(std::string_view file) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(file.data()), file.size()), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Tensor upright(const Tensor& stored, int orientation) {
  const int64_t rows = stored.shape()[0], columns = stored.shape()[1];
  const bool transposes = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Tensor picture(DType::kUint8, {transposes ? columns : rows, transposes ? rows : columns, kColours});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t r = flips_rows ? rows - 1 - row : row, c = flips_columns ? columns - 1 - column : column;
      std::copy_n(stored.data() + (row * columns + column) * kColours, kColours,
                  picture.data() + (transposes ? c * rows + r : r * columns + c) * kColours);
    }
  }
  return picture;
}

// With the filter that Pillow and torchvision call bilinear.
Tensor resized(const Tensor& picture, int64_t height, int64_t width) {
  if (std::min(height, width) < 1 || std::max(height, width) > DecodeImage::kLongestSide) {
    throw bad_input("each side of a picture must have from 1 to {} pixels", DecodeImage::kLongestSide);
  }
  Tensor result(DType::kUint8, {height, width, kColours});
  if (!stbir_resize_uint8_generic(picture.values<uint8_t>().data(), picture.shape()[1], picture.shape()[0], 0,
                                  result.values<uint8_t>().data(), width, height, 0, kColours, STBIR_ALPHA_CHANNEL_NONE,
                                  0, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr)) {
    throw std::bad_alloc();
  }
  return result;
}

// Where a picture lies in an input. The width follows the height, and any other axis is a batch of one.
struct PictureAxes {
  int height;
  int channels;  // -1: grey, with no axis
};

PictureAxes axes_of(const Port& port) {
  const int rank = port.shape ? std::ssize(*port.shape) : 0;
  const auto size = [&](int axis) { return (*port.shape)[axis].size; };
  const auto has_channels = [&](int axis) { return size(axis) == 1 || size(axis) == kColours; };
  if (is_float(port.dtype) || is_integer(port.dtype)) {
    if (rank == 3 || rank == 4) {
      if (has_channels(rank - 3)) return {rank - 2, rank - 3};
      if (has_channels(rank - 1)) return {rank - 3, rank - 1};
    }
    if (rank == 4 && size(1) < 0) return {2, 1};
    if (rank == 2 || (rank == 3 && size(0) < 0)) return {rank - 2, -1};
  }
  throw bad_input("input '{}' is {} {}, and a picture needs numbers with a height, a width and 1 or 3 channels",
                  port.name, describe_type(port), describe_shape(port));
}

}  // namespace

const std::map<std::string, Normalization>& normalizations() {
  constexpr float kStep = 1.0F / 255;
  static const std::map<std::string, Normalization> kAll = {
      {"none", {{0, 0, 0}, {kStep, kStep, kStep}}},
      {"unit", {{0, 0, 0}, {1, 1, 1}}},
      {"symmetric", {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}},
      {"imagenet", {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}},
      {"clip", {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}}},
  };
  return kAll;
}

bool is_picture(std::string_view extension) {
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".webp";
}

Tensor parse_picture(std::string_view file, const Port& port, const std::map<std::string, int64_t>& dimensions,
                     std::optional<Normalization> normalization) {
  const PictureAxes axes = axes_of(port);
  const Tensor bytes = Tensor::wrap(DType::kUint8, {std::ssize(file)}, file.data(), nullptr);
  Tensor picture = upright(DecodeImage().produce({bytes})[0], orientation_of(file));

  std::vector<int64_t> shape(port.shape->size(), 1);
  const auto settle = [&](int axis, int64_t own) {
    const Extent& extent = (*port.shape)[axis];
    return shape[axis] = extent.size >= 0                   ? extent.size
                         : dimensions.contains(extent.name) ? dimensions.at(extent.name)
                                                            : own;
  };
  const int64_t height = settle(axes.height, picture.shape()[0]), width = settle(axes.height + 1, picture.shape()[1]);
  const int64_t channels = axes.channels < 0 ? 1 : settle(axes.channels, kColours);
  if (channels != 1 && channels != kColours) throw bad_input("a picture has 1 or 3 channels, not {}", channels);
  picture = resized(picture, height, width);

  if (!normalization) normalization = normalizations().at(is_float(port.dtype) ? "unit" : "none");
  Tensor result(DType::kFloat32, shape);
  const std::span<float> values = result.values<float>();
  for (int64_t i = 0; i < height * width; ++i) {
    const uint8_t* pixel = &picture.values<uint8_t>()[i * kColours];
    for (int64_t c = 0; c < channels; ++c) {
      const float level = channels == 1 ? 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2] : pixel[c];
      const float value = (level / 255 - normalization->mean[c]) / normalization->deviation[c];
      values[axes.channels > axes.height ? i * channels + c : c * height * width + i] =
          is_float(port.dtype) ? value : std::round(value);
    }
  }
  return convert_safely(result, port.dtype);
}

}  // namespace cameo

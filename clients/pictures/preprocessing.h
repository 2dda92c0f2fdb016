#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

// What is done to a photo between its file and a model.
namespace cameo {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

// The photo is scaled to one size, and a window of another is cut from that. A window that reaches past it is padded.
struct Placement {
  Size scaled;
  Size window = scaled;
  int64_t top = 0;
  int64_t left = 0;
  uint8_t padding = 0;
};

// Places a photo of any size.
using Fitting = std::function<Placement(Size photo)>;

// The first three are Pillow's, which average over all the pixels that they merge. OpenCV's reads only the nearest two.
enum class Filter { kBilinear, kBicubic, kLanczos, kOpenCv };

// A level from 0 to 255 becomes (level * scale - mean) / deviation, in each of red, green and blue.
struct Normalization {
  double scale = 1.0 / 255;
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};
};

// The usual conventions, by name.
const std::map<std::string, Normalization>& normalizations();

struct Preprocessing {
  Fitting fitting;  // empty where nobody has said
  Filter filter = Filter::kBilinear;
  std::optional<Normalization> normalization;
  bool is_bgr = false;
};

// The photo's proportions at another size, with the long side rounded down.
Size with_short_side(Size photo, int64_t side);

// A window in the middle. An odd pixel is cut from the bottom and the right, as transformers does it.
Placement centred(Size scaled, Size window);

// As torchvision does it, which rounds half a pixel to the even side.
Placement centred_to_even(Size scaled, Size window);

// The whole photo as large as fits, between grey bars, as YOLO does it. With a stride, the bars are only as wide as it
// takes to make each side a multiple of that.
Placement letterboxed(Size photo, Size box, int64_t stride = 0);

}  // namespace cameo

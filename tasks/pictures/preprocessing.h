#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

// These types describe what is done to a photo between its file and a model.
namespace cameo {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

// The photo is scaled to `scaled`, and a window is cut from the result. A window that reaches past the photo is padded.
struct Placement {
  Size scaled;
  Size window = scaled;
  int64_t top = 0;
  int64_t left = 0;
  uint8_t padding = 0;
};

// A Fitting chooses the placement for a photo of any size.
using Fitting = std::function<Placement(Size photo)>;

// The first three are Pillow's, which average over all the pixels that they merge. OpenCV's reads only the nearest two.
enum class Filter { kBilinear, kBicubic, kLanczos, kOpenCv };

// A level from 0 to 255 becomes (level * scale - mean) / deviation, in each of red, green and blue.
struct Normalization {
  double scale = 1.0 / 255;
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};
};

// Returns the usual normalizations, by name.
const std::map<std::string, Normalization>& normalizations();

struct Preprocessing {
  Fitting fitting;  // This is empty if neither the model nor a flag says how to resize.
  Filter filter = Filter::kBilinear;
  std::optional<Normalization> normalization;
  bool is_bgr = false;
};

// Returns the size in the photo's proportions whose short side is `side`. The long side is rounded down.
Size with_short_side(Size photo, int64_t side);

// Centres the window. An odd pixel is cut from the bottom and the right, as transformers does it.
Placement centred(Size scaled, Size window);

// Centres the window as torchvision does, which rounds half a pixel to the even offset.
Placement centred_to_even(Size scaled, Size window);

// Fits the whole photo into the box between grey bars, as YOLO does. With a stride, the bars are only as wide as it
// takes to make each side a multiple of that.
Placement letterboxed(Size photo, Size box, int64_t stride = 0);

}  // namespace cameo

#include "tasks/pictures/preprocessing.h"

#include <algorithm>
#include <cmath>

namespace cameo {

const std::map<std::string, Normalization>& normalizations() {
  static const std::map<std::string, Normalization> kAll = {
      {"none", {.scale = 1}},
      {"unit", {}},
      {"symmetric", {.mean = {0.5, 0.5, 0.5}, .deviation = {0.5, 0.5, 0.5}}},
      {"imagenet", {.mean = {0.485, 0.456, 0.406}, .deviation = {0.229, 0.224, 0.225}}},
      {"clip", {.mean = {0.48145466, 0.4578275, 0.40821073}, .deviation = {0.26862954, 0.26130258, 0.27577711}}},
  };
  return kAll;
}

Size with_short_side(Size photo, int64_t side) {
  const int64_t own = std::min(photo.height, photo.width);
  return {photo.height * side / own, photo.width * side / own};
}

Placement centred(Size scaled, Size window) {
  const auto start = [](int64_t spare) -> int64_t { return std::floor(spare / 2.0); };
  return {scaled, window, start(scaled.height - window.height), start(scaled.width - window.width)};
}

Placement centred_to_even(Size scaled, Size window) {
  const auto start = [](int64_t spare) { return std::lrint(spare / 2.0); };
  return {scaled, window, start(scaled.height - window.height), start(scaled.width - window.width)};
}

Placement letterboxed(Size photo, Size box, int64_t stride) {
  constexpr uint8_t kGrey = 114;
  const double ratio = std::min(1.0 * box.height / photo.height, 1.0 * box.width / photo.width);
  const Size scaled{std::max(std::lrint(photo.height * ratio), 1L), std::max(std::lrint(photo.width * ratio), 1L)};
  Size bars{box.height - scaled.height, box.width - scaled.width};
  if (stride > 0) bars = {bars.height % stride, bars.width % stride};
  return {scaled, {scaled.height + bars.height, scaled.width + bars.width}, -bars.height / 2, -bars.width / 2, kGrey};
}

}  // namespace cameo

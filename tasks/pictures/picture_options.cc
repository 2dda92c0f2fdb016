#include "tasks/pictures/picture_options.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>

#include "ops/media/image.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo {
namespace {

template <typename T>
const T& choice_of(const std::string& text, const std::map<std::string, T>& choices) {
  if (const auto chosen = choices.find(text); chosen != choices.end()) return chosen->second;
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  reject("expected one of {}, but got '{}'", join(names), printable(text));
}

std::vector<double> numbers_in(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view part : split(text, ',')) {
    double& number = numbers.emplace_back();
    if (!absl::SimpleAtod({part.data(), part.size()}, &number) || !std::isfinite(number)) reject("expected numbers");
  }
  return numbers;
}

std::vector<double> sides_in(std::string_view text, size_t most, std::string_view form) {
  std::vector<double> sides = numbers_in(text);
  if (sides.empty() || sides.size() > most) reject("expected {}", form);
  const auto is_side = [](double side) { return side >= 1 && side <= DecodeImage::kLongestSide; };
  if (!std::ranges::all_of(sides, is_side)) reject("a side has from 1 to {} pixels", DecodeImage::kLongestSide);
  return sides;
}

}  // namespace

PictureOptions::PictureOptions(const std::map<std::string, std::string>& settings) {
  for (const auto& setting : settings) {
    if (std::ranges::count(kNames, setting.first) == 0) reject("pictures have no setting '{}'", setting.first);
  }
  for (const std::string_view name : kNames) {
    const auto setting = settings.find(std::string(name));
    if (setting != settings.end()) within(fmt::format("--{}", name), [&] { set(name, setting->second); });
  }
  if (mean.empty() != deviation.empty()) reject("--mean and --std go together; give both");
}

void PictureOptions::set(std::string_view name, const std::string& text) {
  using enum Resize;
  using enum Filter;
  if (name == "resize") {
    resize =
        choice_of<Resize>(text, {{"stretch", kStretch}, {"crop", kCrop}, {"letterbox", kLetterbox}, {"none", kNone}});
  } else if (name == "size") {
    const std::vector<double> sides = sides_in(text, 2, "HEIGHT,WIDTH, or one number for both");
    if (resize.value_or(kNone) == kNone) reject("needs --resize stretch, crop or letterbox");
    size = Size{std::lrint(sides.front()), std::lrint(sides.back())};
  } else if (name == "short-side") {
    if (resize != kCrop) reject("needs --resize crop");
    short_side = std::lrint(sides_in(text, 1, "one number").front());
  } else if (name == "filter") {
    filter = choice_of<Filter>(
        text, {{"bilinear", kBilinear}, {"bicubic", kBicubic}, {"lanczos", kLanczos}, {"opencv", kOpenCv}});
  } else if (name == "normalize") {
    choice_of(text, normalizations());
    normalization = text;
  } else if (name == "mean") {
    mean = levels_in(text);
  } else if (name == "std") {
    deviation = levels_in(text);
    if (std::ranges::min(deviation) <= 0) reject("expected numbers above 0");
  } else {
    is_bgr = choice_of<bool>(text, {{"rgb", false}, {"bgr", true}});
  }
}

std::vector<double> PictureOptions::levels_in(std::string_view text) const {
  std::vector<double> levels = numbers_in(text);
  if (levels.size() != 1 && levels.size() != 3) reject("expected one number, or three");
  if (!normalization.empty() && normalization != "unit" && normalization != "none") {
    reject("--normalize {} has its own mean and deviation", normalization);
  }
  if (normalization.empty() && std::ranges::max(levels) > 1) {
    reject("for levels from 0 to 255, add --normalize none; else add --normalize unit");
  }
  return levels;
}

}  // namespace cameo

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/pictures/preprocessing.h"

namespace cameo {

enum class Resize { kNone, kStretch, kCrop, kLetterbox };

// Holds what a user says about how to prepare photos. The model's own settings decide whatever is left empty here.
struct PictureOptions {
  // These are the names of the command's flags, and of the parameters of a served model's config. Each setting may
  // depend on those before it.
  static constexpr std::string_view kNames[] = {"resize",    "size", "short-side", "filter",
                                                "normalize", "mean", "std",        "channels"};

  // Reads the settings from their text, such as {"size", "224,224"}. An error names the one that is wrong.
  explicit PictureOptions(const std::map<std::string, std::string>& settings);

  bool normalizes() const { return !normalization.empty() || !mean.empty(); }

  std::optional<Resize> resize;
  std::optional<Size> size;
  int64_t short_side = 0;
  std::optional<Filter> filter;
  std::string normalization;  // This is a key of normalizations().
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<bool> is_bgr;

 private:
  void set(std::string_view name, const std::string& text);
  std::vector<double> levels_in(std::string_view text) const;
};

}  // namespace cameo

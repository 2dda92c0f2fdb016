#include "clients/cli/flags/picture_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "ops/media/image.h"

namespace cameo::cli {
namespace {

// Adds flags to the group for pictures. Their callbacks run in the order in which they were added, so each may check
// the flags before it.
class PictureFlags {
 public:
  PictureFlags(CLI::App& command, PictureOptions& options) : command_(command), options_(options) {}

  template <typename T>
  CLI::Option* add(const std::string& name, const std::string& kind, const std::string& help,
                   const std::function<void(const T&)>& set) {
    return command_.add_option_function<T>(name, set, help)
        ->each([&options = options_, name](const std::string&) { options.last_flag = name; })
        ->option_text(kind)
        ->group("Preparing pictures (these override what the model says)");
  }

  template <typename T>
  void choice(const std::string& name, std::optional<T>& value, const std::map<std::string, T>& choices,
              const std::string& kind, const std::string& help) {
    add<std::string>(name, kind, help, [&value, choices](const std::string& given) {
      value = choices.at(given);
    })->check(CLI::IsMember(choices));
  }

  CLI::Option* numbers(const std::string& name, const std::string& kind, const std::string& help,
                       const std::function<void(const std::vector<double>&)>& set) {
    return add(name, kind, help, set)->delimiter(',')->allow_extra_args(false);
  }

 private:
  CLI::App& command_;
  PictureOptions& options_;
};

void require(bool holds, const std::string& flag, const std::string& rule) {
  if (!holds) throw CLI::ValidationError(flag, rule);
}

void add_resizing(PictureFlags flags, PictureOptions& options) {
  using enum Resize;
  using enum Filter;
  const CLI::Range sides(int64_t{1}, DecodeImage::kLongestSide);
  flags.choice("--resize", options.resize,
               {{"stretch", kStretch}, {"crop", kCrop}, {"letterbox", kLetterbox}, {"none", kNone}},
               "stretch|crop|letterbox|none", "crop scales the short side and keeps the centre; letterbox adds bars");
  const auto set_size = [&options](const std::vector<double>& given) {
    require(given.size() <= 2, "--size", "expected HEIGHT,WIDTH, or one number for both");
    require(options.resize.value_or(kNone) != kNone, "--size", "needs --resize stretch, crop or letterbox");
    options.size = Size{std::lrint(given.front()), std::lrint(given.back())};
  };
  flags.numbers("--size", "HEIGHT,WIDTH", "The new size, if the model leaves it open", set_size)->check(sides);
  const auto set_short_side = [&options](int64_t side) {
    require(options.resize == kCrop, "--short-side", "needs --resize crop");
    options.short_side = side;
  };
  flags.add<int64_t>("--short-side", "N", "The short side before the crop; default: just enough", set_short_side)
      ->check(sides);
  flags.choice("--filter", options.filter,
               {{"bilinear", kBilinear}, {"bicubic", kBicubic}, {"lanczos", kLanczos}, {"opencv", kOpenCv}},
               "bilinear|bicubic|lanczos|opencv", "Default: Pillow's bilinear, but OpenCV's for a letterbox");
}

void add_normalizing(PictureFlags flags, PictureOptions& options) {
  const auto set_name = [&options](const std::string& name) { options.normalization = name; };
  flags
      .add<std::string>("--normalize", "NAME", "unit (0 to 1), symmetric, imagenet, clip or none (0 to 255)", set_name)
      ->check(CLI::IsMember(normalizations()));

  const auto add = [&](const std::string& name, std::vector<double>& values, const std::string& help) {
    return flags.numbers(name, "A,B,C", help, [&options, &values, name](const std::vector<double>& given) {
      const std::string& base = options.normalization;
      require(given.size() == 1 || given.size() == 3, name, "expected one number, or three");
      require(base.empty() || base == "unit" || base == "none", name,
              "--normalize " + base + " has its own mean and deviation");
      for (const double value : given) {
        require(std::isfinite(value), name, "expected numbers");
        require(value <= 1 || !base.empty(), name,
                "for levels from 0 to 255, add --normalize none; else add --normalize unit");
      }
      values = given;
    });
  };
  CLI::Option* mean =
      add("--mean", options.mean, "To subtract from levels of 0 to 1, or after --normalize none of 0 to 255");
  mean->needs(add("--std", options.deviation, "To divide by, after --mean")->check(CLI::PositiveNumber)->needs(mean));
  flags.choice("--channels", options.is_bgr, {{"rgb", false}, {"bgr", true}}, "rgb|bgr",
               "The order of the input's colours, and of --mean and --std");
}

}  // namespace

void add_picture_flags(CLI::App& command, PictureOptions& options) {
  add_resizing({command, options}, options);
  add_normalizing({command, options}, options);
}

}  // namespace cameo::cli

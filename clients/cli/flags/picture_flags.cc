#include "clients/cli/flags/picture_flags.h"

#include <CLI/CLI.hpp>

#include "tasks/pictures/picture_options.h"
#include "tasks/support/errors.h"

namespace cameo::cli {

// The callbacks run in the order in which their flags were added, so each can be checked with those before it.
void add_picture_flags(CLI::App& command, PictureFlags& flags) {
  const auto add = [&](const std::string& name, const std::string& kind, const std::string& help) {
    const auto set = [&flags, name](const std::string& text) {
      flags.settings[name] = text;
      flags.last_flag = "--" + name;
      if (name == "mean") return;  // It is incomplete until --std follows.
      const std::optional<Error> error = attempt([&] { const PictureOptions options(flags.settings); });
      if (error) throw CLI::ValidationError(error->what());
    };
    return command.add_option_function<std::string>("--" + name, set, help)
        ->option_text(kind)
        ->group("Preparing pictures (these override what the model says)");
  };
  add("resize", "stretch|crop|letterbox|none", "crop scales the short side and keeps the centre; letterbox adds bars");
  add("size", "HEIGHT,WIDTH", "The new size, if the model leaves it open");
  add("short-side", "N", "The short side before the crop; default: just enough");
  add("filter", "bilinear|bicubic|lanczos|opencv", "Default: Pillow's bilinear, but OpenCV's for a letterbox");
  add("normalize", "NAME", "unit (0 to 1), symmetric, imagenet, clip or none (0 to 255)");
  CLI::Option* mean = add("mean", "A,B,C", "To subtract from levels of 0 to 1, or after --normalize none of 0 to 255");
  mean->needs(add("std", "A,B,C", "To divide by, after --mean")->needs(mean));
  add("channels", "rgb|bgr", "The order of the input's colours, and of --mean and --std");
}

}  // namespace cameo::cli

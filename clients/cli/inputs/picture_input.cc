#include "clients/cli/inputs/picture_input.h"

#include <algorithm>
#include <cmath>

#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/numbers.h"
#include "clients/formats/port.h"
#include "clients/pictures/model_preprocessing.h"
#include "clients/pictures/orientation.h"
#include "clients/pictures/picture_layout.h"

namespace cameo::cli {
namespace {

constexpr std::string_view kChoices = R"(Say how the model expects it:
  --resize stretch         to the input's size, whatever its proportions
  --resize crop            scale the short side to fit, or to --short-side N, and crop the centre
  --resize letterbox       scale the whole picture to fit, between grey bars
  --resize none            keep its size
  --normalize NAME         unit (0 to 1), symmetric (-1 to 1), imagenet, clip or none (0 to 255), each in RGB
  --mean A,B,C --std A,B,C another mean and deviation
  --channels rgb|bgr       the order of the colours)";

Error question(std::string_view problem) { return bad_input("{}. {}", problem, kChoices); }

// A side that is left open follows the photo's proportions.
Size completed(Size size, Size photo) {
  const auto in_proportion = [](int64_t side, double ratio) { return std::max(std::lrint(side * ratio), 1L); };
  if (size.height < 0) size.height = in_proportion(size.width, 1.0 * photo.height / photo.width);
  if (size.width < 0) size.width = in_proportion(size.height, 1.0 * photo.width / photo.height);
  return size;
}

// Returns the least size at which the photo, in its own proportions, covers the window.
Size covering(Size photo, Size window) {
  if (photo.height * window.width >= photo.width * window.height) {
    return {photo.height * window.width / photo.width, window.width};
  }
  return {window.height, photo.width * window.height / photo.height};
}

Placement placement_by_flags(const PictureOptions& flags, Size photo, Size size) {
  if (flags.resize == Resize::kNone) return {photo};
  if (size.height < 0 && size.width < 0) {
    if (flags.short_side > 0) return {with_short_side(photo, flags.short_side)};
    throw bad_input("--resize needs --size HEIGHT,WIDTH, since the model leaves both open");
  }
  size = completed(size, photo);
  if (flags.resize == Resize::kStretch) return {size};
  if (flags.resize == Resize::kLetterbox) return letterboxed(photo, size);

  const Size scaled = flags.short_side > 0 ? with_short_side(photo, flags.short_side) : covering(photo, size);
  if (scaled.height < size.height || scaled.width < size.width) {
    throw bad_input("--short-side {} is too short for a crop of {} x {}", flags.short_side, size.width, size.height);
  }
  return centred_to_even(scaled, size);
}

// The user's numbers are in the order of the input's channels.
Normalization normalization_by_flags(const PictureOptions& flags) {
  Normalization normalization = normalizations().at(flags.normalization.empty() ? "unit" : flags.normalization);
  if (flags.mean.empty()) return normalization;
  for (size_t colour = 0; colour < 3; ++colour) {
    const size_t channel = flags.is_bgr == true ? 2 - colour : colour;
    normalization.mean[colour] = flags.mean[channel % flags.mean.size()];
    normalization.deviation[colour] = flags.deviation[channel % flags.deviation.size()];
  }
  return normalization;
}

void apply_flags(const PictureOptions& flags, const PictureLayout& layout, Size photo, Preprocessing& steps) {
  if (!flags.mean.empty() && !flags.is_bgr && !layout.is_grey()) throw question("--mean needs --channels");
  if (flags.resize) {
    Size size = flags.size.value_or(layout.size());
    if (size.height < 0 && size.width < 0 && steps.fitting) size = steps.fitting(photo).window;
    steps.fitting = [=](Size own) { return placement_by_flags(flags, own, size); };
    steps.filter = flags.resize == Resize::kLetterbox ? Filter::kOpenCv : Filter::kBilinear;
  }
  if (flags.filter && !steps.fitting) throw question("--filter needs --resize");
  if (flags.filter) steps.filter = *flags.filter;
  if (flags.normalizes()) steps.normalization = normalization_by_flags(flags);
  if (flags.is_bgr) steps.is_bgr = *flags.is_bgr;
}

ModelPreprocessing said_by_model(const Port& port, const ModelInfo& info, const std::string& path,
                                 const PictureOptions& flags) {
  if (path.empty()) return {};
  try {
    return read_model_preprocessing(path, info, port).value_or(ModelPreprocessing());
  } catch (const Error& error) {
    if (flags.resize && flags.normalizes()) return {};
    throw question(error.what());
  }
}

}  // namespace

bool is_picture(std::string_view extension) {
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".webp";
}

Tensor read_picture(std::string_view file, const Port& port, const ModelInfo& info, const std::string& model_path,
                    const InputOptions& options) {
  const PictureOptions& flags = options.pictures;
  const PictureLayout layout(port, options.dimensions);
  const Tensor pixels = upright(decode_image_file(file));
  const Size photo{pixels.shape()[0], pixels.shape()[1]};

  ModelPreprocessing said = said_by_model(port, info, model_path, flags);
  Preprocessing& steps = said.steps;
  apply_flags(flags, layout, photo, steps);
  if (!steps.fitting) steps.fitting = [](Size own) { return Placement{own}; };
  // An integer input takes the levels from 0 to 255 as they are, unless its type is too narrow for them.
  if (!steps.normalization && is_integer(port.dtype) && (size_of(port.dtype) > 1 || port.dtype == DType::kUint8)) {
    steps.normalization = normalizations().at("none");
  }

  std::string problem;
  if (const Size size = steps.fitting(photo).window; !layout.takes(size)) {
    const std::string resizer = flags.resize ? "--resize" : said.source;
    problem = fmt::format("{} {} pixels high and {} wide, but input '{}' is {}{}",
                          resizer.empty() ? "it is" : resizer + " makes it", size.height, size.width, port.name,
                          describe_shape(port), options.dimensions.empty() ? "" : ", with --dim");
  }
  if (!steps.normalization) {
    problem += fmt::format("{}the model does not say how to normalize it", problem.empty() ? "" : ", and ");
  }
  if (!problem.empty()) throw question(problem);

  const Tensor values = layout.tensor_of(pixels, steps);
  if (!said.source.empty() && !(flags.resize && flags.normalizes())) {
    print_to_stderr("note", fmt::format("prepared input '{}' as {} says", port.name, said.source));
  }
  try {
    return convert_safely(values, port.dtype);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidInput) throw;
    throw question(fmt::format("input '{}' is {}, which cannot hold these levels", port.name, describe_type(port)));
  }
}

}  // namespace cameo::cli

#include "tasks/pictures/picture_input.h"

#include <algorithm>
#include <cmath>

#include "tasks/pictures/orientation.h"
#include "tasks/support/errors.h"
#include "tasks/support/numbers.h"
#include "tasks/support/port.h"

namespace cameo {
namespace {

constexpr std::string_view kChoices = R"(Say how the model expects it, with these flags, or with
parameters of the same names in a served model's config:
  --resize stretch         to the input's size, whatever its proportions
  --resize crop            scale the short side to fit, or to --short-side N, and crop the centre
  --resize letterbox       scale the whole picture to fit, between grey bars
  --resize none            keep its size
  --normalize NAME         unit (0 to 1), symmetric (-1 to 1), imagenet, clip or none (0 to 255), each in RGB
  --mean A,B,C --std A,B,C another mean and deviation
  --channels rgb|bgr       the order of the colours)";

Error question(std::string_view problem) {
  return {ErrorCode::kInvalidInput, fmt::format("{}. {}", problem, kChoices)};
}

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
    reject("--resize needs --size HEIGHT,WIDTH, since the model leaves both open");
  }
  size = completed(size, photo);
  if (flags.resize == Resize::kStretch) return {size};
  if (flags.resize == Resize::kLetterbox) return letterboxed(photo, size);

  const Size scaled = flags.short_side > 0 ? with_short_side(photo, flags.short_side) : covering(photo, size);
  if (scaled.height < size.height || scaled.width < size.width) {
    reject("--short-side {} is too short for a crop of {} x {}", flags.short_side, size.width, size.height);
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

PictureInput::PictureInput(Port port, const ModelInfo& info, const std::string& model_path, PictureOptions options,
                           const std::map<std::string, int64_t>& dimensions)
    : port_(std::move(port)),
      options_(std::move(options)),
      layout_(port_, dimensions),
      said_(said_by_model(port_, info, model_path, options_)),
      has_dimensions_(!dimensions.empty()) {}

Preprocessing PictureInput::steps_for(Size photo) const {
  Preprocessing steps = said_.steps;
  apply_flags(options_, layout_, photo, steps);
  if (!steps.fitting) steps.fitting = [](Size own) { return Placement{own}; };
  // An integer input takes the levels from 0 to 255 as they are, unless its type is too narrow for them.
  if (!steps.normalization && is_integer(port_.dtype) && (size_of(port_.dtype) > 1 || port_.dtype == DType::kUint8)) {
    steps.normalization = normalizations().at("none");
  }

  std::string problem;
  if (const Size size = steps.fitting(photo).window; !layout_.takes(size)) {
    const std::string resizer = options_.resize ? "--resize" : said_.source;
    problem = fmt::format("{} {} pixels high and {} wide, but input '{}' is {}{}",
                          resizer.empty() ? "it is" : resizer + " makes it", size.height, size.width, port_.name,
                          describe_shape(port_), has_dimensions_ ? ", with --dim" : "");
  }
  if (!steps.normalization) {
    problem += fmt::format("{}the model does not say how to normalize it", problem.empty() ? "" : ", and ");
  }
  if (!problem.empty()) throw question(problem);
  return steps;
}

PreparedPhoto PictureInput::prepare(std::string_view file) const {
  const Tensor pixels = upright(decode_image_file(file));
  const Size photo{pixels.shape()[0], pixels.shape()[1]};
  const Preprocessing steps = steps_for(photo);
  const Tensor values = layout_.tensor_of(pixels, steps);
  try {
    return {convert_safely(values, port_.dtype), {photo, steps.fitting(photo)}};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidInput) throw;
    throw question(fmt::format("input '{}' is {}, which cannot hold these levels", port_.name, describe_type(port_)));
  }
}

}  // namespace cameo

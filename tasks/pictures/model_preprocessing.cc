#include "tasks/pictures/model_preprocessing.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "ops/media/image.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"
#include "tasks/support/json_document.h"

namespace cameo {
namespace {

namespace fs = std::filesystem;

Error unsupported(std::string_view key, std::string_view value) {
  return {ErrorCode::kInvalidInput, fmt::format("{} is {}, which cameo does not implement", key, value)};
}

int64_t checked_side(std::string_view key, double side) {
  if (side >= 1 && side <= DecodeImage::kLongestSide && side == std::floor(side)) return side;
  reject("{} must be from 1 to {} pixels", key, DecodeImage::kLongestSide);
}

// Reads settings from a JSON object, in which null counts as absent.
class Settings {
 public:
  explicit Settings(const rapidjson::Value& object) : object_(object) {
    if (!object.IsObject()) reject("expected a JSON object");
  }

  const rapidjson::Value* find(const char* key) const {
    const auto member = object_.FindMember(key);
    return member == object_.MemberEnd() || member->value.IsNull() ? nullptr : &member->value;
  }

  bool flag(const char* key, bool usual) const {
    const rapidjson::Value* value = find(key);
    if (value && !value->IsBool()) reject("{} must be true or false", key);
    return value ? value->GetBool() : usual;
  }

  std::string text(const char* key, const std::string& usual = "") const {
    const rapidjson::Value* value = find(key);
    if (value && !value->IsString()) reject("{} must be a string", key);
    return value ? value->GetString() : usual;
  }

  // A single number is a list of one.
  std::vector<double> numbers(const char* key, std::vector<double> usual) const {
    const rapidjson::Value* value = find(key);
    if (!value) return usual;
    std::vector<double> list;
    for (const auto& entry : value->IsArray() ? std::span(value->Begin(), value->End()) : std::span(value, 1)) {
      if (!entry.IsNumber() || !std::isfinite(entry.GetDouble())) reject("{} must hold numbers", key);
      list.push_back(entry.GetDouble());
    }
    return list;
  }

  double number(const char* key, double usual) const {
    const std::vector<double> list = numbers(key, {usual});
    if (list.size() != 1) reject("{} must be one number", key);
    return list[0];
  }

  int64_t side(const char* key, double usual = 0) const { return checked_side(key, number(key, usual)); }

  // Returns the share of the resized photo that the crop keeps.
  double crop_share() const {
    const double share = number("crop_pct", 0.875);
    if (share < 0.01 || share > 1) throw unsupported("crop_pct", fmt::format("{}", share));
    return share;
  }

  Normalization normalization(const char* mean, const char* deviation, const Normalization& usual) const {
    const Normalization result{.mean = colours(mean, usual.mean), .deviation = colours(deviation, usual.deviation)};
    if (std::ranges::min(result.deviation) <= 0) reject("{} must be above 0", deviation);
    return result;
  }

 private:
  std::array<double, 3> colours(const char* key, const std::array<double, 3>& usual) const {
    const std::vector<double> list = numbers(key, {usual.begin(), usual.end()});
    if (list.size() == 1) return {list[0], list[0], list[0]};
    if (list.size() != 3) reject("{} must have 1 or 3 numbers", key);
    return {list[0], list[1], list[2]};
  }

  const rapidjson::Value& object_;
};

// Says how one of transformers' image processors interprets a size that is a single number.
enum class Scaling { kSquare, kShortSide, kConvNext, kDetr };

// Holds the defaults of an image processor, which its file may leave out.
struct Processor {
  std::string_view name;
  std::string_view model_types;  // If an old file names no processor, config.json's model_type is matched against this.
  Scaling scaling;
  int size;
  int crop_size;  // 0 means that the processor does not crop.
  int resample;
  const char* normalization;
};

// These defaults are those of transformers 4.57.
constexpr Processor kProcessors[] = {
    {"Beit", "beit|data2vec-vision", Scaling::kSquare, 256, 224, 3, "symmetric"},
    {"Bit", "bit|dinov2|focalnet|hiera", Scaling::kShortSide, 224, 224, 3, "clip"},
    {"Blip", "blip", Scaling::kSquare, 384, 0, 3, "clip"},
    {"CLIP", "clip", Scaling::kShortSide, 224, 224, 3, "clip"},
    {"ConvNext", "convnext|convnextv2|cvt|regnet|resnet", Scaling::kConvNext, 384, 0, 2, "symmetric"},
    {"DeiT", "deit", Scaling::kSquare, 256, 224, 3, "symmetric"},
    {"Detr", "detr|table-transformer", Scaling::kDetr, 800, 0, 2, "imagenet"},
    {"MobileNetV1", "mobilenet_v1", Scaling::kShortSide, 256, 224, 2, "symmetric"},
    {"MobileNetV2", "mobilenet_v2", Scaling::kShortSide, 256, 224, 2, "symmetric"},
    {"Siglip", "siglip", Scaling::kSquare, 224, 0, 3, "symmetric"},
    {"ViT", "swin|swinv2|vit|vit_mae|vit_msn", Scaling::kSquare, 224, 0, 2, "symmetric"},
};

const Processor& processor_of(const Settings& settings, const fs::path& config) {
  const char* key = settings.find("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  std::string value = settings.text(key);
  const bool is_named = !value.empty();
  if (!is_named && fs::exists(config)) {
    key = "config.json's model_type";
    value = within("config.json", [&] { return Settings(parse_json_document(read_file(config))).text("model_type"); });
  }
  if (value.empty()) reject("it has no image_processor_type, which decides what its size means");
  for (const Processor& processor : kProcessors) {
    const std::string classes = fmt::format("{}(ImageProcessor(Fast)?|FeatureExtractor)", processor.name);
    if (RE2::FullMatch(value, is_named ? classes : std::string(processor.model_types))) return processor;
  }
  throw unsupported(key, value);
}

// Reads a size from a number, a pair or {"height": ..., "width": ...}.
Size size_in(const Settings& settings, const char* key, int usual) {
  if (const rapidjson::Value* value = settings.find(key); value && value->IsObject()) {
    const Settings sides(*value);
    return within(key, [&] { return Size{sides.side("height"), sides.side("width")}; });
  }
  const std::vector<double> sides = settings.numbers(key, {1.0 * usual});
  if (sides.empty() || sides.size() > 2) reject("{} must be a height and a width", key);
  return {checked_side(key, sides.front()), checked_side(key, sides.back())};
}

// The short side shrinks if the long one would pass its limit.
Size scaled_for_detr(Size photo, int64_t side, int64_t longest) {
  const int64_t own_short = std::min(photo.height, photo.width), own_long = std::max(photo.height, photo.width);
  const double exact = 1.0 * own_long / own_short * side > longest ? 1.0 * longest * own_short / own_long : side;
  const int64_t new_short = std::lrint(exact), new_long = exact * own_long / own_short;
  if (new_short == own_short) return photo;
  return photo.width < photo.height ? Size{new_long, new_short} : Size{new_short, new_long};
}

Fitting resizing_of(const Processor& processor, const Settings& settings) {
  if (!settings.flag("do_resize", true)) return [](Size photo) { return Placement{photo}; };

  const rapidjson::Value* size = settings.find("size");
  const std::optional<Settings> edges = size && size->IsObject() ? std::optional(Settings(*size)) : std::nullopt;
  for (const char* key : {"longest_edge", "max_height", "max_width"}) {
    const bool is_for_detr = processor.scaling == Scaling::kDetr && key == std::string_view("longest_edge");
    if (edges && edges->find(key) && !is_for_detr) throw unsupported(fmt::format("size's {}", key), "set");
  }
  const bool is_exact = edges ? !edges->find("shortest_edge") : size && size->IsArray();
  if (is_exact || processor.scaling == Scaling::kSquare) {
    return [exact = size_in(settings, "size", processor.size)](Size) { return Placement{exact}; };
  }

  const int64_t side = edges ? edges->side("shortest_edge") : settings.side("size", processor.size);
  if (processor.scaling == Scaling::kDetr) {
    const int64_t longest = edges ? edges->side("longest_edge") : settings.side("max_size", 1333);
    return [=](Size photo) { return Placement{scaled_for_detr(photo, side, longest)}; };
  }
  if (processor.scaling == Scaling::kShortSide)
    return [=](Size photo) { return Placement{with_short_side(photo, side)}; };

  constexpr int64_t kUncropped = 384;  // From this size on, ConvNeXt stretches and does not crop.
  if (side >= kUncropped) return [=](Size) { return Placement{{side, side}}; };
  const int64_t larger = side / settings.crop_share();
  return [=](Size photo) { return centred(with_short_side(photo, larger), {side, side}); };
}

Preprocessing from_transformers(const Settings& settings, const fs::path& config) {
  const Processor& processor = processor_of(settings, config);
  const auto refuse_if = [&](bool is_set, const char* key) {
    if (is_set) throw unsupported(key, fmt::format("set for {}", processor.name));
  };
  for (const char* key : {"pad_size", "size_divisor"}) refuse_if(settings.find(key) != nullptr, key);
  for (const char* key : {"do_flip_channel_order", "use_square_size"}) refuse_if(settings.flag(key, false), key);
  // DETR pads only to the largest photo of a batch.
  refuse_if(settings.flag("do_pad", false) && processor.scaling != Scaling::kDetr, "do_pad");
  const bool crops = settings.flag("do_center_crop", processor.crop_size > 0);
  refuse_if(crops && processor.crop_size == 0, "do_center_crop");

  Preprocessing steps{resizing_of(processor, settings)};
  if (crops) {
    steps.fitting = [resizing = steps.fitting, window = size_in(settings, "crop_size", processor.crop_size)](
                        Size photo) { return centred(resizing(photo).scaled, window); };
  }

  // The numbers are those of Pillow's filters.
  const double resample = settings.number("resample", processor.resample);
  if (resample != 1 && resample != 2 && resample != 3) throw unsupported("resample", fmt::format("{}", resample));
  steps.filter = resample == 1 ? Filter::kLanczos : resample == 2 ? Filter::kBilinear : Filter::kBicubic;

  const Normalization& usual = normalizations().at(processor.normalization);
  steps.normalization =
      settings.flag("do_normalize", true) ? settings.normalization("image_mean", "image_std", usual) : Normalization();
  steps.normalization->scale = settings.flag("do_rescale", true) ? settings.number("rescale_factor", 1.0 / 255) : 1;
  return steps;
}

Preprocessing from_timm(const Settings& settings) {
  const std::vector<double> shape = settings.numbers("input_size", {3, 224, 224});
  if (shape.size() != 3) reject("input_size must be channels, a height and a width");
  const Size window{checked_side("input_size", shape[1]), checked_side("input_size", shape[2])};
  const double share = settings.crop_share();
  const Size larger{static_cast<int64_t>(window.height / share), static_cast<int64_t>(window.width / share)};

  const std::string mode = settings.text("crop_mode", "center"), filter = settings.text("interpolation", "bicubic");
  const bool squashes = mode == "squash";
  if (!squashes && mode != "center") throw unsupported("crop_mode", mode);
  if (!squashes && window.height != window.width) throw unsupported("input_size", "not square");
  if (filter != "bilinear" && filter != "bicubic" && filter != "lanczos") throw unsupported("interpolation", filter);
  return {
      [=](Size photo) { return centred_to_even(squashes ? larger : with_short_side(photo, larger.height), window); },
      filter == "lanczos"    ? Filter::kLanczos
      : filter == "bilinear" ? Filter::kBilinear
                             : Filter::kBicubic,
      settings.normalization("mean", "std", normalizations().at("imagenet"))};
}

std::string metadata(const ModelInfo& info, std::string_view key) {
  const auto found = std::ranges::find(info.metadata, key, &std::pair<std::string, std::string>::first);
  return found == info.metadata.end() ? "" : found->second;
}

bool is_rt_detr(const ModelInfo& info) {
  return RE2::PartialMatch(metadata(info, "head") + metadata(info, "description"), "(?i)rt-?detr");
}

Preprocessing from_ultralytics(const ModelInfo& info, const Port& input) {
  double height = 0, width = 0;
  RE2::FullMatch(metadata(info, "imgsz"), R"([\[(](\d+), *(\d+)[\])])", &height, &width);
  const Size box{checked_side("imgsz", height), checked_side("imgsz", width)};

  const std::string task = metadata(info, "task");
  if (task == "classify") {
    const auto fitting = [box](Size photo) {
      return centred_to_even(box.height == box.width ? with_short_side(photo, box.height) : box, box);
    };
    return {fitting, Filter::kBilinear, Normalization()};
  }
  if (!RE2::FullMatch(task, "detect|obb|pose|segment")) throw unsupported("task", task.empty() ? "missing" : task);
  if (is_rt_detr(info)) {
    return {[box](Size) { return Placement{box}; }, Filter::kOpenCv, Normalization()};
  }
  int stride = 0;
  const bool takes_any_size = input.shape && !input.shape->empty() && input.shape->back().size < 0;
  if (takes_any_size) RE2::FullMatch(metadata(info, "stride"), R"((\d+))", &stride);
  return {[=](Size photo) { return letterboxed(photo, box, stride); }, Filter::kOpenCv, Normalization()};
}

std::optional<ModelPreprocessing> read_folder(const fs::path& folder) {
  const fs::path config = folder / "config.json", processor = folder / "preprocessor_config.json";
  if (fs::exists(processor)) {
    const auto read = [&] { return from_transformers(Settings(parse_json_document(read_file(processor))), config); };
    return ModelPreprocessing{within(processor, read), processor};
  }
  if (!fs::is_regular_file(config)) return std::nullopt;
  return within(config, [&]() -> std::optional<ModelPreprocessing> {
    const rapidjson::Document document = parse_json_document(read_file(config));
    const rapidjson::Value* timm = document.IsObject() ? Settings(document).find("pretrained_cfg") : nullptr;
    if (!timm) return std::nullopt;
    return ModelPreprocessing{from_timm(Settings(*timm)), config};
  });
}

}  // namespace

bool is_from_ultralytics(const ModelInfo& info) { return metadata(info, "author") == "Ultralytics"; }

bool is_yolo_detector(const ModelInfo& info) { return metadata(info, "task") == "detect" && !is_rt_detr(info); }

std::optional<ModelPreprocessing> read_model_preprocessing(const std::string& path, const ModelInfo& info,
                                                           const Port& input) {
  if (is_from_ultralytics(info)) {
    const std::string source = "Ultralytics' metadata";
    return ModelPreprocessing{within(source, [&] { return from_ultralytics(info, input); }), source};
  }
  // Links are not followed, because in the Hugging Face cache they lead away from the model's other files.
  const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
  if (std::optional<ModelPreprocessing> found = read_folder(folder)) return found;
  return folder.filename() == "onnx" ? read_folder(folder.parent_path()) : std::nullopt;
}

}  // namespace cameo

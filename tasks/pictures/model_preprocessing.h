#pragma once

#include <optional>
#include <string>

#include "cameo/model_info.h"
#include "tasks/pictures/preprocessing.h"

namespace cameo {

struct ModelPreprocessing {
  Preprocessing steps;
  std::string source;  // Messages name this source: a file's path, or whose metadata it was.
};

// These read the metadata that Ultralytics' exporter writes.
bool is_from_ultralytics(const ModelInfo& info);
bool is_yolo_detector(const ModelInfo& info);

// Returns how the model at `path` wants photos prepared for `input`, if it says. It looks in Ultralytics' metadata, and
// then for transformers' preprocessor_config.json or timm's config.json, beside the model or above its folder onnx/. A
// setting that cameo cannot follow throws an error that names it.
std::optional<ModelPreprocessing> read_model_preprocessing(const std::string& path, const ModelInfo& info,
                                                           const Port& input);

}  // namespace cameo

#pragma once

#include <optional>
#include <string>

#include "cameo/model_info.h"
#include "clients/pictures/preprocessing.h"

namespace cameo {

struct ModelPreprocessing {
  Preprocessing steps;
  std::string source;  // for messages: a file's path, or whose metadata it was
};

// What the model at `path` says of the photos for `input`, if anything. That is in Ultralytics' metadata, or else in
// transformers' preprocessor_config.json or timm's config.json, beside it or above its folder onnx/. Throws, with the
// setting's name, for one that cannot be followed.
std::optional<ModelPreprocessing> read_model_preprocessing(const std::string& path, const ModelInfo& info,
                                                           const Port& input);

}  // namespace cameo

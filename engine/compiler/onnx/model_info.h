#pragma once

#include "cameo/model_info.h"
#include "engine/compiler/onnx/extensions.h"

namespace cameo::onnx {

// Summarizes a model's inputs, outputs, metadata and operators, without lowering it.
ModelInfo describe(const ModelDef& model, const Extensions& extensions);

}  // namespace cameo::onnx

#pragma once

#include "cameo/model_info.h"
#include "engine/compiler/onnx/extensions.h"

namespace cameo::onnx {

ModelInfo describe(const ModelDef& model, const Extensions& extensions);

}  // namespace cameo::onnx

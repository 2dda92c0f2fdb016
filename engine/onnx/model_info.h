#pragma once

#include "cameo/model_info.h"
#include "engine/onnx/file/syntax.h"

namespace cameo::onnx {

ModelInfo describe(const ModelDef& model);

}  // namespace cameo::onnx

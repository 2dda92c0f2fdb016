#pragma once

#include <string>

#include "engine/onnx/file/syntax.h"

namespace cameo::onnx {

// Why cameo cannot run this node, as far as its operator, opset and attribute names show. Empty if it can.
std::string obstacle_to(const NodeDef& node);

// Throws one error that lists every obstacle in the model, or names the limit that its functions would exceed.
void require_support(const ModelDef& model);

}  // namespace cameo::onnx

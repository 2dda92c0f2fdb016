#pragma once

#include <string>

#include "engine/compiler/onnx/extensions.h"

namespace cameo::onnx {

// Why cameo cannot run this node, as far as its operator, opset and attribute names show. Empty if it can.
std::string obstacle_to(const NodeDef& node, const Extensions& extensions);

// Throws one error that lists every obstacle in the model, or names the limit that its functions would exceed.
void require_support(const ModelDef& model, const Extensions& extensions);

}  // namespace cameo::onnx

#pragma once

#include <string>

#include "engine/compiler/onnx/extensions.h"

namespace cameo::onnx {

// Returns why cameo cannot run this node, judging only by its operator, opset and attribute names. The result is empty
// if nothing is in the way.
std::string obstacle_to(const NodeDef& node, const Extensions& extensions);

// Throws one error that lists every obstacle in the model, or names the limit that its functions would exceed.
void require_support(const ModelDef& model, const Extensions& extensions);

}  // namespace cameo::onnx

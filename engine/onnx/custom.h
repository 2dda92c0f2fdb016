#pragma once

#include "cameo/plugin.h"
#include "engine/onnx/operation.h"

namespace cameo::onnx {

// For a node that one of the plug-ins defines, and the importer does not. Null otherwise.
const cameo_operator* find_custom(const NodeDef& node);

Exprs lower_custom(const NodeDef& node, const Operation& operation);

}  // namespace cameo::onnx

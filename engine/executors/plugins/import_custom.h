#pragma once

#include "engine/compiler/onnx/extensions.h"

// Lets the importer use the operators that plug-ins define.
namespace cameo::onnx {

std::optional<Extensions::CustomOperator> find_custom(const NodeDef& node);
Exprs lower_custom(const NodeDef& node, const Operation& operation);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

Exprs group_query_attention(const Operation& node);

}  // namespace cameo::onnx

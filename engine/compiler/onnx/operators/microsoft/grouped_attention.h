#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Lowers com.microsoft's GroupQueryAttention.
Exprs group_query_attention(const Operation& node);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/file/syntax.h"

namespace cameo::onnx {

// Resolves the names of a model that was just parsed: gives each node its opset and its function, puts the nodes of
// each graph in an order that can run, and marks the inputs that have a default. Throws for a cycle or an unknown name.
void link(ModelDef& model);

}  // namespace cameo::onnx

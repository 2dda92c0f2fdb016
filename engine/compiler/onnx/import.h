#pragma once

#include "cameo/model_info.h"
#include "engine/compiler/onnx/extensions.h"
#include "engine/compiler/onnx/state_uses.h"
#include "engine/graph/control.h"

namespace cameo::onnx {

using FindStateUses = std::function<std::vector<StateUse>(const std::vector<StatePair>&)>;

struct ImportedModel {
  ModelInfo info;

  // Takes one value for each of info.inputs, null where the initializer is to serve, and gives one for each output.
  Body body;

  // Every tensor of the file. The body hands out these same constants each time that it is built.
  std::vector<ConstantPtr> weights;

  FindStateUses find_state_uses;
};

// Every error names the file. That for unsupported operators lists them all.
ImportedModel import_model(const std::string& path, const Extensions& extensions, const BeforeReading& before_reading);

}  // namespace cameo::onnx

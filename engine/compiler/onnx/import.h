#pragma once

#include "cameo/model_info.h"
#include "engine/compiler/onnx/extensions.h"
#include "engine/compiler/onnx/state_uses.h"
#include "engine/graph/control.h"

namespace cameo::onnx {

using FindStateUses = std::function<std::vector<StateUse>(const std::vector<StatePair>&)>;

// An ImportedModel has been read and checked. Its nodes are lowered to ops each time that its body is built.
struct ImportedModel {
  ModelInfo info;

  // The body takes one value for each of info.inputs, and returns one for each output. A null input stands for the
  // initializer of the same name.
  Body body;

  // This holds every tensor of the file. The body hands out these same constants each time that it is built.
  std::vector<ConstantPtr> weights;

  FindStateUses find_state_uses;

  // This is the input that is the condition of the first If to have one, as in a merged decoder, or else -1.
  int branch_input = -1;
};

// Every error names the model's file, and the error for unsupported operators lists them all.
ImportedModel import_model(ModelDef model, const Extensions& extensions, const BeforeReading& before_reading);

}  // namespace cameo::onnx

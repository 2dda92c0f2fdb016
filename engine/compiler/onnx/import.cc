#include "engine/compiler/onnx/import.h"

#include <algorithm>

#include "engine/compiler/onnx/model_info.h"
#include "engine/compiler/onnx/scope.h"
#include "engine/compiler/onnx/support.h"

namespace cameo::onnx {
namespace {

ConstantPtr constant_for(const std::shared_ptr<const StoredTensor>& tensor) {
  if (tensor->elements) return std::make_shared<Constant>(tensor->elements);
  return std::make_shared<Constant>(tensor->dtype, tensor->shape, [tensor] { return tensor->load(); });
}

}  // namespace

ImportedModel import_model(ModelDef model, const Extensions& extensions, const BeforeReading& before_reading) {
  const auto source = std::make_shared<Source>(Source{std::move(model), extensions});
  require_support(source->model, extensions);
  locate_external_data(source->model, before_reading);

  ImportedModel imported{describe(source->model, extensions)};
  for (const auto& tensor : source->model.tensors) {
    checkpoint(300);
    imported.weights.push_back(source->constants[tensor.get()] = constant_for(tensor));
  }
  std::vector<std::string> names;
  names.reserve(imported.info.inputs.size());
  for (const Port& input : imported.info.inputs) names.push_back(input.name);
  for (const NodeDef& node : source->model.graph.nodes) {
    if (imported.branch_input >= 0 || node.op != "If" || node.inputs.empty()) continue;
    const auto input = std::ranges::find(names, node.inputs[0]);
    if (input != names.end()) imported.branch_input = static_cast<int>(input - names.begin());
  }
  imported.body = [source, names](Builder& builder, const Exprs& inputs) {
    Scope scope(builder, {source}, source->model.graph);
    scope.define_initializers();
    for (size_t i = 0; i < names.size(); ++i) {
      if (inputs[i]) scope.define(names[i], inputs[i]);
    }
    return scope.lower();
  };
  imported.find_state_uses = [source](const auto& pairs) { return find_state_uses(source->model.graph, pairs); };
  return imported;
}

}  // namespace cameo::onnx

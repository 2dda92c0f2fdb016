#include "cameo/nodes.h"

#include "engine/compiler/onnx/file/syntax.h"

namespace cameo {

std::vector<NodeInfo> read_nodes(const std::string& model_path) {
  const onnx::ModelDef model = onnx::read_model(model_path);
  std::vector<NodeInfo> nodes;
  for (const onnx::NodeDef& node : model.graph.nodes) {
    NodeInfo& info = nodes.emplace_back(NodeInfo{node.name, node.op, node.inputs, node.outputs});
    info.inputs.insert(info.inputs.end(), node.captures.begin(), node.captures.end());
    std::erase_if(info.inputs, [](const std::string& name) { return name.empty() || name == onnx::kTrip; });
    std::erase(info.outputs, "");
  }
  return nodes;
}

}  // namespace cameo

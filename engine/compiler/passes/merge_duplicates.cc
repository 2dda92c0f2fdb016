#include <unordered_map>

#include "engine/compiler/passes/rules.h"

namespace cameo {

void merge_duplicates(Graph& graph) {
  constexpr int64_t kComparedByValue = 64;
  std::unordered_map<std::string, Value*> constants;
  std::unordered_map<std::string, Node*> nodes;
  for (Node& node : graph.nodes()) {
    checkpoint(1000);
    if (node.erased || node.op.has(kImpure) || node.binds_symbols) continue;
    std::string key = node.op.to_string();
    for (int i = 0; i < node.inputs.size(); ++i) {
      checkpoint(300);
      if (const ConstantPtr& constant = node.inputs[i]->constant) {
        std::string identity = describe(constant);
        if (constant->size() <= kComparedByValue && is_plain(constant->dtype())) {
          const Tensor tensor = constant->load();
          identity =
              to_string(Type::of(tensor)).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
        }
        graph.set_input(node, i, constants.try_emplace(identity, node.inputs[i]).first->second);
      }
      key += " " + std::to_string(node.inputs[i]->id);
    }
    const auto [first, is_new] = nodes.try_emplace(key, &node);
    for (size_t i = 0; !is_new && i < node.outputs.size(); ++i)
      graph.replace(node.outputs[i], first->second->outputs[i]);
  }
  graph.sweep();
}

}  // namespace cameo

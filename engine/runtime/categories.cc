#include "cameo/categories.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "engine/compiler/onnx/file/syntax.h"
#include "ops/resources/stop.h"

namespace cameo {
namespace {

// These operators only move texts about.
constexpr std::string_view kMovers[] = {"ArrayFeatureExtractor",
                                        "Cast",
                                        "Concat",
                                        "Flatten",
                                        "Gather",
                                        "Identity",
                                        "Reshape",
                                        "Slice",
                                        "Split",
                                        "Squeeze",
                                        "Unsqueeze",
                                        "Where"};

// Holds disjoint groups of values, each of which goes by the name of one of its members.
class Groups {
 public:
  std::string_view find(std::string_view value) {
    std::string_view root = value;
    while (parents_.contains(root)) root = parents_.at(root);
    while (value != root) value = std::exchange(parents_.at(value), root);
    return root;
  }

  void join(std::string_view one, std::string_view other) {
    const std::string_view root = find(one), other_root = find(other);
    if (root != other_root) parents_.emplace(other_root, root);
  }

 private:
  std::unordered_map<std::string_view, std::string_view> parents_;
};

}  // namespace

std::vector<Categories> read_categories(const std::string& model_path) {
  const onnx::ModelDef model = onnx::read_model(model_path);
  std::set<std::string_view> texts;  // These values hold texts of the inputs.
  for (const Port& input : model.graph.inputs) {
    if (input.dtype == DType::kString) texts.insert(input.name);
  }
  Groups groups;
  for (const onnx::NodeDef& node : model.graph.nodes) {
    checkpoint(100 * std::ssize(node.inputs));
    if (node.outputs.empty() || std::ranges::count(kMovers, node.op) == 0) continue;
    bool moves_text = false;
    for (const std::string& input : node.inputs) {
      if (!texts.contains(input)) continue;
      groups.join(input, node.outputs.front());
      moves_text = true;
    }
    for (size_t i = 0; moves_text && i < node.outputs.size(); ++i) {
      groups.join(node.outputs.front(), *texts.insert(node.outputs[i]).first);
    }
  }

  std::map<std::string_view, Categories> found;
  for (const onnx::NodeDef& node : model.graph.nodes) {
    if (node.inputs.empty() || !texts.contains(node.inputs.front())) continue;
    for (const char* name : {"cats_strings", "classes_strings", "keys_strings"}) {
      const onnx::Attribute* known = node.find(name);
      if (known) found[groups.find(node.inputs.front())].texts.insert(known->strings.begin(), known->strings.end());
    }
  }
  for (const Port& input : model.graph.inputs) {
    if (const auto group = found.find(groups.find(input.name)); group != found.end()) {
      group->second.inputs.push_back(input.name);
    }
  }
  std::vector<Categories> result;
  result.reserve(found.size());
  for (auto& group : found) result.push_back(std::move(group.second));
  return result;
}

}  // namespace cameo

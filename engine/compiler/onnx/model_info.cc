#include "engine/compiler/onnx/model_info.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "engine/compiler/onnx/support.h"
#include "ops/resources/stop.h"

namespace cameo::onnx {
namespace {

// Counts the nodes that a run could reach. A function's body counts once, however often it is called.
class OperatorCounter {
 public:
  explicit OperatorCounter(const Extensions& extensions) : extensions_(extensions) {}

  std::vector<OperatorCount> count(const GraphDef& main) {
    for (pending_ = {&main}; !pending_.empty();) {
      const GraphDef* graph = pending_.back();
      pending_.pop_back();
      for (const NodeDef& node : graph->nodes) add(node);
    }
    std::vector<OperatorCount> counts;
    counts.reserve(counts_.size());
    for (auto& [key, count] : counts_) counts.push_back(std::move(count));
    return counts;
  }

 private:
  void add(const NodeDef& node) {
    checkpoint(500);
    OperatorCount& count = counts_[{node.domain, node.op, node.opset}];
    if (count.count++ == 0) count = {node.domain, node.op, node.opset, 1};
    count.supported &= obstacle_to(node, extensions_).empty();
    if (node.function && called_.insert(node.function).second) pending_.push_back(&node.function->body);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) pending_.push_back(attribute.graph.get());
    }
  }

  const Extensions& extensions_;
  std::vector<const GraphDef*> pending_;
  std::set<const FunctionDef*> called_;
  std::map<std::tuple<std::string_view, std::string_view, int64_t>, OperatorCount> counts_;
};

// Finds the values that come from a ZipMap, directly or through Identity nodes, and gives the ZipMap of each.
std::unordered_map<std::string_view, const NodeDef*> find_zip_maps(const GraphDef& graph) {
  std::unordered_map<std::string_view, const NodeDef*> zip_maps;
  for (const NodeDef& node : graph.nodes) {
    checkpoint(50);
    if (node.outputs.size() != 1) continue;
    if (node.op == "ZipMap" && node.domain == "ai.onnx.ml") zip_maps[node.outputs[0]] = &node;
    if (node.op != "Identity" || node.inputs.empty() || !zip_maps.contains(node.inputs[0])) continue;
    zip_maps.emplace(node.outputs[0], zip_maps.at(node.inputs[0]));
  }
  return zip_maps;
}

// Protocols carry tensors, so a sequence of maps is offered as rows of scores, with the keys beside them.
void unzip(Port& port, const NodeDef& zip_map) {
  Port rows{.name = port.name, .dtype = DType::kFloat32};
  if (const Attribute* strings = zip_map.find("classlabels_strings")) rows.labels = strings->strings;
  if (const Attribute* numbers = zip_map.find("classlabels_int64s"); numbers && rows.labels.empty()) {
    for (const int64_t number : numbers->ints) rows.labels.push_back(std::to_string(number));
    rows.label_dtype = DType::kInt64;
  }
  rows.shape = {Extent{}, Extent{std::ssize(rows.labels)}};
  port = std::move(rows);
}

}  // namespace

ModelInfo describe(const ModelDef& model, const Extensions& extensions) {
  ModelInfo info{model.graph.inputs, model.graph.outputs, model.producer,
                 model.ir_version,   model.metadata,      OperatorCounter(extensions).count(model.graph)};
  info.notes = model.notes;
  // Before IR version 4 every weight had to be listed as an input, and none could be fed.
  if (model.ir_version < 4) std::erase_if(info.inputs, [](const Port& input) { return input.has_default; });
  const auto zip_maps = find_zip_maps(model.graph);
  for (Port& output : info.outputs) {
    if (output.dtype == DType::kSequence && zip_maps.contains(output.name)) unzip(output, *zip_maps.at(output.name));
  }
  for (const auto& tensor : model.tensors) info.weight_bytes += tensor->stored_bytes();
  return info;
}

}  // namespace cameo::onnx

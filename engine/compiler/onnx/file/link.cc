#include "engine/compiler/onnx/file/link.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "cameo/error.h"
#include "ops/resources/stop.h"

namespace cameo::onnx {
namespace {

using Names = std::vector<std::string_view>;

// Some files import a domain twice. Returns 0 for one that is not imported.
int64_t version_of(const Opsets& opsets, const std::string& domain) {
  int64_t version = 0;
  for (const auto& [name, imported] : opsets) {
    if (name == domain) version = std::max(version, imported);
  }
  return version;
}

// Returns the opset of a file that does not import the default domain, which is the last one that was released with the
// file's IR version.
int64_t implied_opset(int64_t ir_version) {
  constexpr int kOpsets[] = {1, 1, 1, 8, 9, 10, 11, 14, 18, 20, 22, 23, 24};
  return ir_version >= 0 && ir_version < std::ssize(kOpsets) ? kOpsets[ir_version] : kNewestOpset;
}

// Orders nodes by a depth-first walk, which leaves an order that already works as it is.
std::vector<int> running_order(const std::vector<NodeDef>& nodes, std::vector<std::vector<int>> sources) {
  enum State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), kNew);
  std::vector<int> order, stack;
  for (int root = 0; root < std::ssize(nodes); ++root) {
    if (states[root] == kNew) stack.push_back(root);
    while (!stack.empty()) {
      checkpoint(20);
      const int node = stack.back();
      states[node] = kOpen;
      if (sources[node].empty()) {
        states[node] = kDone;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const int source = sources[node].back();
      sources[node].pop_back();
      if (states[source] == kOpen) {
        throw Error(ErrorCode::kInvalidModel,
                    fmt::format("the graph has a cycle through {} node '{}'", nodes[source].op, nodes[source].name));
      }
      if (states[source] == kNew) stack.push_back(source);
    }
  }
  return order;
}

class Linker {
 public:
  explicit Linker(const ModelDef& model) : model_(model) {
    for (const auto& function : model.functions) {
      functions_[{function->domain, function->name, function->overload}] = function.get();
    }
  }

  void link_outermost(GraphDef& graph, const Opsets& opsets) {
    Names unknown = link(graph, opsets);
    std::erase(unknown, kTrip);
    if (!unknown.empty()) {
      throw Error(ErrorCode::kInvalidModel,
                  fmt::format("the value '{}' is used, but no input, initializer or node provides it", unknown[0]));
    }
  }

 private:
  // Returns the names that the graph takes from those around it.
  Names link(GraphDef& graph, const Opsets& opsets) {
    constexpr int kGiven = -1;
    std::unordered_map<std::string_view, int> writers;
    for (const auto& initializer : graph.initializers) {
      checkpoint(200);
      writers[initializer->name] = kGiven;
    }
    for (Port& input : graph.inputs) input.has_default = !writers.try_emplace(input.name, kGiven).second;
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      for (const std::string& output : graph.nodes[i].outputs) {
        checkpoint(200);
        if (!output.empty() && !writers.try_emplace(output, i).second) {
          throw Error(ErrorCode::kInvalidModel, fmt::format("the value '{}' is defined twice", output));
        }
      }
    }

    Names outer;
    std::unordered_set<std::string_view> seen;
    const auto writer_of = [&](std::string_view name) {
      checkpoint(200);
      if (const auto found = writers.find(name); found != writers.end()) return found->second;
      if (!name.empty() && seen.insert(name).second) outer.push_back(name);
      return kGiven;
    };
    std::vector<std::vector<int>> sources(graph.nodes.size());
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      for (const std::string_view name : link(graph.nodes[i], opsets)) {
        if (const int writer = writer_of(name); writer != kGiven) sources[i].push_back(writer);
      }
    }
    for (const Port& output : graph.outputs) writer_of(output.name);

    // Moving a node leaves the names in its lists where they are, so `outer` stays valid.
    const std::vector<int> order = running_order(graph.nodes, std::move(sources));
    if (!std::is_sorted(order.begin(), order.end())) {
      std::vector<NodeDef> unordered = std::exchange(graph.nodes, {});
      for (const int node : order) graph.nodes.push_back(std::move(unordered[node]));
    }
    return outer;
  }

  // Returns the names that the node reads, its subgraphs included.
  Names link(NodeDef& node, const Opsets& opsets) {
    checkpoint(300 + 10 * std::ssize(opsets));
    node.opset = version_of(opsets, node.domain);
    if (node.opset == 0) node.opset = version_of(model_.opsets, node.domain);
    if (node.opset == 0) node.opset = node.domain.empty() ? implied_opset(model_.ir_version) : 1;
    if (const auto found = functions_.find({node.domain, node.op, node.overload}); found != functions_.end()) {
      node.function = found->second;
    }
    std::unordered_set<std::string_view> seen;
    for (Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      for (const std::string_view name : link(*attribute.graph, opsets)) {
        if (seen.insert(name).second) node.captures.emplace_back(name);
      }
    }
    std::ranges::stable_partition(node.captures, [](const std::string& name) { return name != kTrip; });
    Names reads(node.inputs.begin(), node.inputs.end());
    reads.insert(reads.end(), node.captures.begin(), node.captures.end());
    if (node.find("seed") || node.function) reads.push_back(kTrip);
    return reads;
  }

  const ModelDef& model_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionDef*> functions_;
};

}  // namespace

void link(ModelDef& model) {
  Linker linker(model);
  linker.link_outermost(model.graph, model.opsets);
  for (const auto& function : model.functions) linker.link_outermost(function->body, function->opsets);
}

}  // namespace cameo::onnx

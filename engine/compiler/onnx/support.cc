#include "engine/compiler/onnx/support.h"

#include <algorithm>
#include <map>

#include "engine/compiler/onnx/operator_table.h"

namespace cameo::onnx {
namespace {

constexpr int kMaxDepth = 96;
constexpr int64_t kMaxNodes = 4'000'000;
// A node with many operands lowers to many ops, so each group of this many operands counts as one more node.
constexpr int64_t kOperandsPerNode = 8;

bool lists(std::string_view words, const std::string& word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

const char* why_unknown(const NodeDef& node) {
  if (node.domain.ends_with(".training")) {
    return "cameo runs no gradients or optimizers; export the model for inference";
  }
  if (node.domain == "ai.onnx.contrib" || node.domain == "com.microsoft.extensions") {
    return "it belongs to onnxruntime-extensions; export the model without its tokenizer and other processing";
  }
  if (node.op == "ATen") return "it calls PyTorch itself; export the model without the ATen fallback";
  if (node.domain == "com.microsoft.nchwc")
    return "ONNX Runtime optimized it for one machine; give the model as it was before that optimization";
  return "no such operator is known; a plug-in can add it";
}

// Walks the graphs that a run could reach, each once.
class Survey {
 public:
  struct Size {
    int64_t nodes = 0;  // This is the count with every function inlined.
    int depth = 0;
  };

  explicit Survey(const Extensions& extensions) : extensions_(extensions) {}

  Size visit(const GraphDef& graph, int depth) {
    if (const auto known = sizes_.find(&graph); known != sizes_.end()) return known->second;
    Size size{std::ssize(graph.nodes)};
    const auto enter = [&](const GraphDef& inner) {
      const Size inside = depth < kMaxDepth ? visit(inner, depth + 1) : Size{0, kMaxDepth};
      size = {size.nodes + inside.nodes, std::max(size.depth, inside.depth + 1)};
      if (size.depth > kMaxDepth) {
        fail(ErrorCode::kResourceExhausted,
             "its functions and subgraphs are nested deeper than the limit of {}, or a function calls itself",
             kMaxDepth);
      }
      if (size.nodes > kMaxNodes) {
        fail(ErrorCode::kResourceExhausted, "its functions expand past the limit of {} nodes", kMaxNodes);
      }
    };
    for (const NodeDef& node : graph.nodes) {
      checkpoint(500);
      size.nodes += (std::ssize(node.inputs) + std::ssize(node.outputs)) / kOperandsPerNode;
      if (const std::string obstacle = obstacle_to(node, extensions_); !obstacle.empty()) {
        const std::string_view domain = node.domain.empty() ? std::string_view("ai.onnx") : node.domain;
        ++obstacles_[{fmt::format("{} ({}, opset {}", node.op, domain, node.opset), obstacle}];
      }
      if (node.function) enter(node.function->body);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) enter(*attribute.graph);
      }
    }
    return sizes_[&graph] = size;
  }

  std::string report() const {
    std::string lines;
    for (const auto& [what, count] : obstacles_) {
      lines += fmt::format("\n  {}, {} node{}): {}", what.first, count, count == 1 ? "" : "s", what.second);
    }
    return lines;
  }

 private:
  const Extensions& extensions_;
  std::map<const GraphDef*, Size> sizes_;
  std::map<std::pair<std::string, std::string>, int64_t> obstacles_;
};

}  // namespace

std::string obstacle_to(const NodeDef& node, const Extensions& extensions) {
  if (node.function) {
    const auto is_graph = [](const Attribute& attribute) { return attribute.graph != nullptr; };
    const bool takes_graph =
        std::ranges::any_of(node.attributes, is_graph) || std::ranges::any_of(node.function->defaults, is_graph);
    return takes_graph ? "a function cannot take a graph as an attribute; inline it, as with onnx.inliner" : "";
  }
  const Operator* op = find_operator(node);
  const auto custom = op ? std::nullopt : extensions.find_custom(node);
  if (!op && !custom) return why_unknown(node);
  if (const int64_t newest = op ? newest_opset(node.domain) : custom->newest_opset; node.opset > newest) {
    return fmt::format("the newest opset known is {}; export the model for that or an older one", newest);
  }
  const std::string_view known = op ? op->attributes : custom->attributes;
  std::string unknown;
  for (const Attribute& attribute : node.attributes) {
    // Opset 1 had this hint for in-place work on many operators.
    if (attribute.name == "consumed_inputs" || lists(known, attribute.name)) continue;
    unknown += fmt::format("{}'{}'", unknown.empty() ? "unknown attribute " : ", ", attribute.name);
  }
  return unknown;
}

void require_support(const ModelDef& model, const Extensions& extensions) {
  try {
    Survey survey(extensions);
    survey.visit(model.graph, 0);
    if (const std::string report = survey.report(); !report.empty()) {
      fail(ErrorCode::kUnsupported, "unsupported operators:{}", report);
    }
  } catch (const Error& error) {
    throw error.within(model.path);
  }
}

}  // namespace cameo::onnx

#include "clients/cli/compare/departure.h"

#include <map>
#include <set>

#include "clients/cli/terminal/progress.h"

namespace cameo::cli {
namespace {

// Returns the values that cross a cut after the first `count` nodes, the latest first.
std::vector<std::string> values_crossing(const std::vector<NodeInfo>& nodes, size_t count, const ModelInfo& info) {
  std::set<std::string_view> needed;
  for (const Port& output : info.outputs) needed.insert(output.name);
  for (size_t i = count; i < nodes.size(); ++i) needed.insert(nodes[i].inputs.begin(), nodes[i].inputs.end());
  std::vector<std::string> values;
  for (size_t i = count; i-- > 0;) {
    for (const std::string& output : nodes[i].outputs) {
      if (needed.contains(output)) values.push_back(output);
    }
  }
  return values;
}

}  // namespace

ModelOptions reference_options() { return {.device = "reference", .optimize = false}; }

std::optional<Departure> find_departure(Engine& engine, const LoadOptions& load, const std::vector<NamedTensor>& inputs,
                                        double tolerance) {
  const Progress progress("Looking for the first node that differs");
  const ModelInfo info = read_model_info(load.path);
  const std::vector<NodeInfo> nodes = read_nodes(load.path);

  // The reference is slow, so it runs once and keeps every value.
  std::vector<std::string> names;
  for (const NodeInfo& node : nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::map<std::string_view, Tensor> expected;
  for (size_t i = 0; const Tensor& value : Model(engine, load.path, names, reference_options()).run(inputs)) {
    expected[names[i++]] = value;
  }

  const auto difference_after = [&](size_t count) -> std::optional<Difference> {
    const std::vector<std::string> crossing = values_crossing(nodes, count, info);
    if (crossing.empty()) return std::nullopt;
    const std::vector<Tensor> values = Model(engine, load.path, crossing, load.model).run(inputs);
    for (size_t i = 0; i < values.size(); ++i) {
      Difference difference = difference_of(crossing[i], values[i], expected.at(crossing[i]), tolerance);
      if (!difference.ok()) return difference;
    }
    return std::nullopt;
  };
  std::optional<Departure> departure;
  for (size_t agrees = 0, differs = nodes.size() + 1; differs - agrees > 1;) {
    const size_t count = agrees + (differs - agrees) / 2;
    const std::optional<Difference> difference = difference_after(count);
    (difference ? differs : agrees) = count;
    if (difference) departure = {nodes[count - 1], *difference};
  }
  return departure;
}

}  // namespace cameo::cli

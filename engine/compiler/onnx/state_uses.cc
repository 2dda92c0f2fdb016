#include "engine/compiler/onnx/state_uses.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/resources/stop.h"

namespace cameo::onnx {
namespace {

using namespace std::string_view_literals;
using Axes = std::vector<int64_t>;

constexpr int64_t kOtherAxis = -1;

// This bound keeps the walk linear where one value gathers very many states. Losing track of a state can only cause a
// refusal, never a wrong result.
constexpr size_t kMaxTraces = 256;

// These take their data from the first input, and leave its axes where they are.
constexpr std::array kKeepsAxes = {"Identity"sv, "Cast"sv,  "CastLike"sv,       "Clip"sv,
                                   "Slice"sv,    "Split"sv, "QuantizeLinear"sv, "DequantizeLinear"sv};

// These do the same for every input.
constexpr std::array kScales = {"Mul"sv, "Div"sv, "Where"sv};

// Describes an input of an attention operator that is a KV cache, and the output that extends it.
struct CacheInput {
  std::string_view domain;
  std::string_view op;
  size_t input;
  size_t output;
  int axis;
};

constexpr std::string_view kMicrosoft = "com.microsoft";
constexpr CacheInput kCacheInputs[] = {
    {"", "Attention", 4, 1, 2},
    {"", "Attention", 5, 2, 2},
    {kMicrosoft, "Attention", 4, 1, 3},
    {kMicrosoft, "QAttention", 8, 1, 3},
    {kMicrosoft, "GroupQueryAttention", 3, 1, 2},
    {kMicrosoft, "GroupQueryAttention", 4, 2, 2},
    {kMicrosoft, "MultiHeadAttention", 6, 1, 2},
    {kMicrosoft, "MultiHeadAttention", 7, 2, 2},
};

// A Trace says that a value holds the data of one state.
struct Trace {
  size_t pair = 0;
  // Says, for each axis of the value, which dynamic axis of the state it is. It is empty once that is not known.
  Axes axes;
  bool is_joined = false;

  bool operator==(const Trace&) const = default;
};

struct Known {
  std::vector<Trace> traces;
  const StoredTensor* constant = nullptr;

  void add(Trace trace) {
    if (traces.size() < kMaxTraces && std::ranges::count(traces, trace) == 0) traces.push_back(std::move(trace));
  }
};

using Names = std::unordered_map<std::string_view, Known>;

Axes attribute_or(const NodeDef& node, std::string_view name, const Axes& otherwise) {
  const Attribute* attribute = node.find(name);
  return attribute ? attribute->ints : otherwise;
}

// Returns the axes counted from the front and sorted, or an empty list if any is out of range or repeated.
Axes normalized(Axes axes, int64_t rank) {
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return {};
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(axes);
  return std::ranges::adjacent_find(axes) == axes.end() ? axes : Axes();
}

Axes without(Axes axes, const Axes& dropped) {
  const Axes places = normalized(dropped, std::ssize(axes));
  for (auto place = places.rbegin(); place != places.rend(); ++place) axes.erase(axes.begin() + *place);
  return places.empty() ? Axes() : axes;
}

Axes with_new(Axes axes, const Axes& added) {
  const Axes places = normalized(added, std::ssize(axes) + std::ssize(added));
  for (const int64_t place : places) axes.insert(axes.begin() + place, kOtherAxis);
  return places.empty() ? Axes() : axes;
}

Axes transposed(const Axes& axes, const NodeDef& node) {
  const Attribute* perm = node.find("perm");
  if (!perm) return {axes.rbegin(), axes.rend()};
  Axes result;
  for (const int64_t from : perm->ints) {
    if (from < 0 || from >= std::ssize(axes)) return {};
    result.push_back(axes[from]);
  }
  return result;
}

// Returns where the axes of a node's first input lie in its outputs, or nothing if the node does more than move data.
std::optional<Axes> moved(const Axes& axes, const NodeDef& node, const StoredTensor* second) {
  const auto named_axes = [&] {
    if (!second || second->dtype != DType::kInt64) return attribute_or(node, "axes", {});
    const Tensor tensor = second->load();
    return Axes(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end());
  };
  if (std::ranges::count(kKeepsAxes, node.op) > 0) return axes;
  if (node.op == "Reshape" || node.op == "Flatten" || node.op == "Expand") return Axes();
  if (node.op == "Transpose") return transposed(axes, node);
  if (node.op == "Squeeze") return without(axes, named_axes());
  if (node.op == "Unsqueeze") return axes.empty() ? axes : with_new(axes, named_axes());
  if (node.op != "Gather") return std::nullopt;
  return second && second->shape.empty() ? without(axes, attribute_or(node, "axis", {0})) : axes;
}

// A recurrent cell that is written out in plain operators, as in Silero, multiplies the rows of its hidden state by its
// weights.
bool is_hidden_state_of(const NodeDef& node, size_t input) {
  constexpr size_t kInitialHidden = 5;
  if (node.op == "Gemm" || node.op == "MatMul") return input == 0;
  return (node.op == "LSTM" || node.op == "GRU" || node.op == "RNN" || node.op == "DynamicQuantizeLSTM") &&
         input >= kInitialHidden;
}

class Tracer {
 public:
  explicit Tracer(std::vector<StateUse>& uses) : uses_(uses) {}

  // Returns what is known of the graph's outputs.
  std::vector<Known> walk(const GraphDef& graph, Names names) {
    for (const auto& tensor : graph.initializers) names.try_emplace(tensor->name, Known{.constant = tensor.get()});
    for (const NodeDef& node : graph.nodes) {
      checkpoint(300);
      std::vector<Known> results = results_of(node, names);
      results.resize(node.outputs.size());
      for (size_t i = 0; i < results.size(); ++i) {
        if (results[i].traces.empty() && !results[i].constant) {
          names.erase(node.outputs[i]);  // The output may hide a name of the enclosing graph.
        } else if (!node.outputs[i].empty()) {
          names[node.outputs[i]] = std::move(results[i]);
        }
      }
    }
    std::vector<Known> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Port& output : graph.outputs) outputs.push_back(names[output.name]);
    return outputs;
  }

 private:
  std::vector<Known> results_of(const NodeDef& node, const Names& names) {
    if (node.function) return call(node, names);
    if (node.op == "If") return branch(node, names);
    if (const Attribute* value = node.op == "Constant" ? node.find("value") : nullptr) {
      return {{.constant = value->tensor.get()}};
    }
    std::vector<Known> results;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const auto found = names.find(node.inputs[input]);
      if (found == names.end()) continue;
      results.resize(node.outputs.size());
      for (const Trace& trace : found->second.traces) follow(trace, node, input, names, results);
    }
    return results;
  }

  void follow(Trace trace, const NodeDef& node, size_t input, const Names& names, std::vector<Known>& results) {
    checkpoint(500 * std::ssize(results));
    uses_[trace.pair].is_recurrent |= is_hidden_state_of(node, input);
    for (const CacheInput& cache : kCacheInputs) {
      if (cache.op != node.op || cache.domain != node.domain || cache.input != input) continue;
      join(trace, {cache.axis});
      if (cache.output < results.size()) results[cache.output].add(trace);
    }
    if (node.op == "Concat") {
      if (node.inputs.size() > 1) join(trace, attribute_or(node, "axis", {}));
    } else if (std::ranges::count(kScales, node.op) == 0) {
      const auto second = node.inputs.size() > 1 ? names.find(node.inputs[1]) : names.end();
      const std::optional<Axes> axes =
          input == 0 ? moved(trace.axes, node, second == names.end() ? nullptr : second->second.constant)
                     : std::nullopt;
      if (!axes) return;
      trace.axes = *axes;
    }
    for (Known& result : results) result.add(trace);
  }

  void join(Trace& trace, const Axes& along) {
    StateUse& use = uses_[trace.pair];
    const Axes place = normalized(along, std::ssize(trace.axes));
    if (place.size() != 1) return;
    use.is_concatenated = true;
    if (trace.axes[place[0]] == kOtherAxis) return;
    if (use.joined_axis < 0) use.joined_axis = static_cast<int>(trace.axes[place[0]]);
    trace.is_joined |= use.joined_axis == trace.axes[place[0]];
  }

  std::vector<Known> branch(const NodeDef& node, const Names& names) {
    Names captured;
    for (const std::string& name : node.captures) {
      if (const auto found = names.find(name); found != names.end()) captured.insert(*found);
    }
    std::vector<Known> results(node.outputs.size());
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const std::vector<Known> outputs = walk(*attribute.graph, captured);
      for (size_t i = 0; i < std::min(results.size(), outputs.size()); ++i) {
        for (const Trace& trace : outputs[i].traces) results[i].add(trace);
      }
    }
    return results;
  }

  std::vector<Known> call(const NodeDef& node, const Names& names) {
    const GraphDef& body = node.function->body;
    Names arguments;
    for (size_t i = 0; i < std::min(node.inputs.size(), body.inputs.size()); ++i) {
      if (const auto found = names.find(node.inputs[i]); found != names.end())
        arguments[body.inputs[i].name] = found->second;
    }
    const bool takes_state = std::ranges::any_of(arguments, [](const auto& a) { return !a.second.traces.empty(); });
    return takes_state ? walk(body, std::move(arguments)) : std::vector<Known>();
  }

  std::vector<StateUse>& uses_;
};

}  // namespace

std::vector<StateUse> find_state_uses(const GraphDef& graph, const std::vector<StatePair>& pairs) {
  std::unordered_map<std::string_view, size_t> pair_of;
  for (size_t pair = 0; pair < pairs.size(); ++pair) pair_of[pairs[pair].input] = pair;
  Names names;
  for (const Port& input : graph.inputs) {
    if (!input.shape || !pair_of.contains(input.name)) continue;
    Axes axes;
    for (const Extent& extent : *input.shape) axes.push_back(extent.size < 0 ? std::ssize(axes) : kOtherAxis);
    names[input.name].add({pair_of[input.name], std::move(axes)});
  }

  std::vector<StateUse> uses(pairs.size());
  if (names.empty()) return uses;
  const std::vector<Known> outputs = Tracer(uses).walk(graph, std::move(names));
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (const Trace& trace : outputs[i].traces) {
      uses[trace.pair].keeps_joined |= trace.is_joined && pairs[trace.pair].output == graph.outputs[i].name;
    }
  }
  return uses;
}

}  // namespace cameo::onnx

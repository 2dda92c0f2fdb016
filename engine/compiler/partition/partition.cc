#include "engine/compiler/partition/partition.h"

#include <algorithm>
#include <map>

#include "engine/compiler/partition/min_cut.h"
#include "engine/graph/work.h"
#include "ops/fail.h"
#include "ops/primitives/cache.h"

namespace cameo {
namespace {

// The speeds are round figures for a few cores of a server. Only their ratio to a device's time for a copy matters.
double seconds_on_cpu(const Work& work) {
  constexpr double kFlopsPerSecond = 1e11, kBytesPerSecond = 1e10, kSecondsForAStep = 1e-6;
  return kSecondsForAStep + std::max(work.flops / kFlopsPerSecond, work.bytes / kBytesPerSecond);
}

bool is_view(const Node& node) { return node.op.form() == Op::Form::kView; }

bool is_read_on_host(const Node& node, int input) { return node.op.as<ExtendCache>() && input == ExtendCache::kKept; }

// Chooses one device's nodes by a minimum cut, in which the source's side is the device. Leaving a node on the host
// costs the time that the device would have saved. Separating a value from any of its readers costs one copy.
class ShareChooser {
 public:
  ShareChooser(const Graph& graph, const DeviceExecutor& executor, DeviceAssignment& shares)
      : graph_(graph), executor_(executor), shares_(shares), typical_(typical_values(graph.symbols())) {}

  void choose(bool counts_own_borders) {
    for (const Node& node : graph_.nodes()) {
      if (!shares_.of(&node)) add_node(node);
    }
    for (const Node& node : graph_.nodes()) {
      for (const Value* output : node.outputs) add_copies(*output, counts_own_borders && output->is_output);
    }
    for (const Value* input : graph_.inputs()) {
      if (counts_own_borders) add_copies(*input, false);
    }
    const std::vector<bool> on_device = cut_.solve();
    for (const auto& [node, vertex] : vertices_) {
      if (!on_device[vertex]) {
        decline(*node, "it would save less time than its copies take");
        continue;
      }
      shares_.nodes[node] = &executor_;
      shares_.declined.erase(node);
    }
  }

 private:
  void decline(const Node& node, std::string_view reason) {
    std::string& reasons = shares_.declined[&node];
    reasons += fmt::format("{}{}: {}", reasons.empty() ? "" : "; ", executor_.name(), reason);
  }

  void add_node(const Node& node) {
    checkpoint(2000);
    // A device's kernels hold the constants that they read, and a view has no kernel.
    if (is_view(node) && node.inputs[0]->constant) return;
    const DeviceExecutor::Bid bid = executor_.bid(node);
    if (!bid.why_not.empty()) return decline(node, bid.why_not);
    const int vertex = vertices_[&node] = cut_.add_vertex();
    if (is_view(node)) return;
    const Work work = work_of(node.op, types_of(node.inputs), types_of(node.outputs), typical_);
    const double saving = seconds_on_cpu(work) * (1 - bid.cost);
    saving > 0 ? cut_.add_edge(MinCut::kSource, vertex, saving) : cut_.add_edge(vertex, MinCut::kSink, -saving);
  }

  void add_copies(const Value& value, bool host_needs_it) {
    checkpoint(300 + 100 * std::ssize(value.readers));
    const double seconds = executor_.seconds_to_copy(bytes_of(value.type, typical_));
    const int producer = vertex_of(value.producer), download = cut_.add_vertex(), upload = cut_.add_vertex();
    cut_.add_edge(producer, download, seconds);
    cut_.add_edge(upload, producer, seconds);
    if (host_needs_it) cut_.add_edge(download, MinCut::kSink, MinCut::kNever);
    for (size_t i = 0; i < value.readers.size(); ++i) {
      const Node* reader = value.readers[i];
      const int vertex = is_read_on_host(*reader, value.read_as[i]) ? MinCut::kSink : vertex_of(reader);
      cut_.add_edge(download, vertex, MinCut::kNever);
      cut_.add_edge(vertex, upload, MinCut::kNever);
    }
  }

  int vertex_of(const Node* node) const { return vertices_.contains(node) ? vertices_.at(node) : MinCut::kSink; }

  const Graph& graph_;
  const DeviceExecutor& executor_;
  DeviceAssignment& shares_;
  const std::vector<int64_t> typical_;
  MinCut cut_;
  std::unordered_map<const Node*, int> vertices_;
};

// Uploads are made as early as they can be and downloads as late, so that they seldom interrupt a device's steps.
class TransferMaker {
 public:
  TransferMaker(Graph& graph, DeviceAssignment& shares) : graph_(graph), shares_(shares) {}

  void make(const std::vector<std::pair<int, int>>& state) {
    std::vector<Node*> nodes;
    for (Node& node : graph_.nodes()) {
      checkpoint(200);
      nodes.push_back(&node);
      for (const Value* output : node.outputs) shares_.values[output] = shares_.of(&node);
    }
    Values outputs = graph_.outputs();
    std::vector<bool> stays(outputs.size());
    for (const auto& [input, output] : state) {
      const Value* past = graph_.inputs()[input];
      if (past->type.dtype != outputs[output]->type.dtype) continue;
      shares_.values[past] = shares_.of(outputs[output]);
      stays[output] = true;
    }

    for (Node* node : nodes) {
      for (int i = 0; i < node->inputs.size(); ++i) {
        checkpoint(100);
        const DeviceExecutor* place = is_read_on_host(*node, i) ? nullptr : shares_.of(node);
        if (Value* input = node->inputs[i]; !input->constant && shares_.of(input) != place) {
          graph_.set_input(*node, i, moved(input, place, node->position));
        }
      }
      if (is_view(*node)) shares_.nodes.erase(node);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!stays[i]) outputs[i] = moved(outputs[i], nullptr, graph_.nodes().end());
    }
    graph_.set_outputs(outputs);
  }

 private:
  Value* moved(Value* value, const DeviceExecutor* to, Graph::Position reader) {
    const DeviceExecutor* from = shares_.of(value);
    if (from == to) return value;
    if (from && to) return moved(moved(value, nullptr, reader), to, reader);
    Value*& copy = copies_[{value, to}];
    if (copy) return copy;
    const Graph::Position earliest = value->producer ? std::next(value->producer->position) : graph_.nodes().begin();
    Node& node = to ? graph_.add_node(earliest, Upload{}, {value}, {value->type})
                    : graph_.add_node(reader, Download{}, {value}, {value->type});
    node.origin = value->producer ? value->producer->origin : "";
    shares_.nodes[&node] = to ? to : from;
    shares_.values[node.outputs[0]] = to;
    return copy = node.outputs[0];
  }

  Graph& graph_;
  DeviceAssignment& shares_;
  std::map<std::pair<const Value*, const DeviceExecutor*>, Value*> copies_;
};

}  // namespace

DeviceAssignment share_among_devices(Graph& graph, const Target& target) {
  DeviceAssignment shares;
  if (target.devices.empty()) return shares;
  for (const auto& executor : target.devices) ShareChooser(graph, *executor, shares).choose(target.is_in_loop);
  TransferMaker(graph, shares).make(target.state);
  return shares;
}

}  // namespace cameo

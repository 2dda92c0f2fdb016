#include "engine/graph/graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/fail.h"

namespace cameo {
namespace {

void start_reading(Node& node, int input) {
  Value& value = *node.inputs[input];
  node.places_among_readers[input] = static_cast<int>(value.readers.size());
  value.readers.push_back(&node);
  value.read_as.push_back(input);
}

// The value's last reader moves into the slot that this one leaves.
void stop_reading(const Node& node, int input) {
  Value& value = *node.inputs[input];
  const int place = node.places_among_readers[input];
  value.readers[place] = value.readers.back();
  value.read_as[place] = value.read_as.back();
  value.readers[place]->places_among_readers[value.read_as[place]] = place;
  value.readers.pop_back();
  value.read_as.pop_back();
}

bool is_needed(const Value* value) { return value->is_output || !value->readers.empty(); }

// Passes and kernels compute with the sizes that are known, long before any tensor has them.
void check_limits(const Type& type) {
  checkpoint(1000);  // Every value of every graph passes through here, whichever pass or importer makes it.
  if (type.rank() > kMaxRank)
    fail(ErrorCode::kUnsupported, "a rank of {} is past the limit of {}", type.rank(), kMaxRank);
  std::array<int64_t, kMaxRank> least{};
  for (int axis = 0; axis < type.rank(); ++axis) least[axis] = std::max<int64_t>(0, type.shape[axis].lowest());
  element_count(std::span(least).first(type.rank()));
}

}  // namespace

Types types_of(const Values& values) {
  Types types;
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

Value* Value::input(int index) const { return producer->inputs[index]; }

Node* Value::only_reader() const {
  const auto is_first = [&](const Node* reader) { return reader == readers[0]; };
  return !is_output && !readers.empty() && std::all_of(readers.begin(), readers.end(), is_first) ? readers[0] : nullptr;
}

std::optional<double> Value::scalar() const {
  if (!constant || constant->size() != 1 || !is_plain(type.dtype)) return std::nullopt;
  return constant->load().cast(DType::kFloat64).values<double>()[0];
}

Value* Graph::add_value(Type type) {
  check_limits(type);
  return &values_.emplace_back(Value{value_count(), std::move(type)});
}

Value* Graph::add_input(Type type) { return inputs_.emplace_back(add_value(std::move(type))); }

Value* Graph::add_constant(ConstantPtr constant) {
  Value* value = add_value({constant->dtype(), to_shape(constant->shape())});
  value->constant = std::move(constant);
  return value;
}

Node& Graph::add_node(Position before, Op op, Values inputs, Types types) {
  Values outputs;
  for (Type& type : types) outputs.push_back(add_value(std::move(type)));
  const Position position = nodes_.insert(before, {std::move(op), std::move(inputs), outputs, symbols_.origin()});
  Node& node = *position;
  node.position = position;
  node.places_among_readers.resize(node.inputs.size());
  for (int input = 0; input < node.inputs.size(); ++input) start_reading(node, input);
  for (Value* output : node.outputs) output->producer = &node;
  return node;
}

void Graph::set_outputs(Values outputs) {
  for (Value* output : outputs_) {
    output->is_output = false;
    output->returned_as.clear();
  }
  outputs_ = std::move(outputs);
  for (int i = 0; i < outputs_.size(); ++i) {
    outputs_[i]->is_output = true;
    outputs_[i]->returned_as.push_back(i);
  }
}

void Graph::set_input(Node& node, int index, Value* value) {
  stop_reading(node, index);
  node.inputs[index] = value;
  start_reading(node, index);
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  const std::vector<Node*> readers = std::exchange(old->readers, {});
  const std::vector<int> inputs = std::exchange(old->read_as, {});
  for (size_t i = 0; i < readers.size(); ++i) {
    readers[i]->inputs[inputs[i]] = replacement;
    start_reading(*readers[i], inputs[i]);
  }
  if (std::exchange(old->is_output, false)) {
    for (const int position : std::exchange(old->returned_as, {})) {
      outputs_[position] = replacement;
      replacement->returned_as.push_back(position);
    }
    replacement->is_output = true;
  }
}

void Graph::erase_if_dead(Node& node) {
  for (std::vector<Node*> suspects{&node}; !suspects.empty();) {
    Node& suspect = *suspects.back();
    suspects.pop_back();
    checkpoint(50);
    if (suspect.erased || suspect.binds_symbols ||
        std::any_of(suspect.outputs.begin(), suspect.outputs.end(), is_needed)) {
      continue;
    }
    suspect.erased = true;
    for (int input = 0; input < suspect.inputs.size(); ++input) {
      stop_reading(suspect, input);
      if (Node* producer = suspect.inputs[input]->producer) suspects.push_back(producer);
    }
  }
}

void Graph::sweep() {
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) erase_if_dead(*node);
  for (Value& value : values_) {
    checkpoint(30);
    if (value.producer && value.producer->erased) value.producer = nullptr;
    if (!is_needed(&value)) value.constant = nullptr;
  }
  nodes_.remove_if([](const Node& node) { return node.erased; });
}

std::string Graph::to_string() const {
  std::string text;
  for (const Node& node : nodes_) {
    for (const Value* output : node.outputs) text += fmt::format("%{}:{} ", output->id, cameo::to_string(output->type));
    text += "= " + node.op.to_string();
    for (const Value* input : node.inputs) {
      text += input->constant ? " " + cameo::to_string(input->type) : fmt::format(" %{}", input->id);
    }
    text += "\n";
  }
  return text;
}

}  // namespace cameo

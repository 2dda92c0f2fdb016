#include "engine/runtime/state.h"

#include <algorithm>
#include <unordered_set>

#include "ops/fail.h"

namespace cameo {
namespace {

// The names that exporters give to the output that continues an input.
std::vector<std::string> next_names(const std::string& input) {
  std::vector<std::string> names{input + "N", input + "n", input + "_out", "new_" + input, "next_" + input};
  for (const std::string_view past : {"past_key_values", "past"}) {
    if (input.starts_with(past)) names.push_back("present" + input.substr(past.size()));
  }
  return names;
}

bool is_cache(const Port& input) { return input.name.starts_with("past"); }

}  // namespace

StateMap::StateMap(const Signature& signature, std::vector<StatePair> given)
    : info_(signature.info()), pairs_(std::move(given)) {
  std::unordered_map<std::string, const Port*> outputs;
  for (const Port& output : info_.outputs) outputs.emplace(output.name, &output);
  std::unordered_set<std::string> paired;
  for (const StatePair& pair : pairs_) paired.insert(pair.input);
  for (const Port& input : info_.inputs) {
    for (const std::string& name : next_names(input.name)) {
      const auto output = outputs.find(name);
      if (output == outputs.end() || output->second->dtype != input.dtype || !input.shape) continue;
      if (paired.insert(input.name).second) pairs_.push_back({input.name, name});
    }
  }
  for (const StatePair& pair : pairs_) {
    indices_.emplace_back(signature.input_index(pair.input), signature.output_index(pair.output));
  }
}

Tensor StateMap::first_value(size_t pair, std::span<const Tensor* const> slots) const {
  if (pairs_[pair].initial) return pairs_[pair].initial;
  const Port& port = info_.inputs[indices_[pair].first];
  if (!port.shape)
    fail(ErrorCode::kInvalidInput, "state '{}' has no declared shape, so give its first value", port.name);
  const auto size_in_request = [&](const std::string& name) -> int64_t {
    for (size_t i = 0; i < slots.size() && !name.empty(); ++i) {
      const auto& shape = info_.inputs[i].shape;
      for (size_t axis = 0; slots[i] && shape && axis < std::min<size_t>(shape->size(), slots[i]->rank()); ++axis) {
        if ((*shape)[axis].name == name) return slots[i]->shape()[axis];
      }
    }
    return 1;
  };
  std::vector<int64_t> shape;
  for (const Extent& extent : *port.shape)
    shape.push_back(extent.size >= 0 ? extent.size : size_in_request(extent.name));

  // A cache grows along its last open axis. The first is the batch.
  for (size_t axis = shape.size(); is_cache(port) && axis-- > 0;) {
    if ((*port.shape)[axis].size >= 0) continue;
    shape[axis] = 0;
    break;
  }
  return Tensor::zeros(port.dtype, shape);
}

std::vector<Room> StateMap::supply(const KeptState& kept, std::span<const Tensor*> slots, Tensors& fresh) const {
  const std::vector<const Tensor*> given(slots.begin(), slots.end());
  std::vector<Room> rooms(slots.size());
  fresh.resize(pairs_.size());
  for (size_t pair = 0; pair < pairs_.size(); ++pair) {
    const int input = indices_[pair].first;
    if (slots[input]) continue;
    if (input < kept.tensors.size() && kept.tensors[input]) {
      slots[input] = &kept.tensors[input];
      rooms[input] = kept.rooms[input];
    } else {
      slots[input] = &(fresh[pair] = first_value(pair, given));
    }
  }
  return rooms;
}

void StateMap::commit(const Invocation& invocation, KeptState& kept) const {
  kept.tensors.resize(info_.inputs.size());
  kept.rooms.resize(info_.inputs.size());
  for (const auto& [input, output] : indices_) {
    if (invocation.outputs[output].size() == 0) continue;
    kept.tensors[input] = invocation.outputs[output];
    kept.rooms[input] = invocation.output_rooms[output];
  }
}

}  // namespace cameo

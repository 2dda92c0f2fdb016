#include <algorithm>

#include "engine/compiler/passes/rules.h"
#include "ops/composites/chain.h"

namespace cameo {
namespace {

bool can_chain(const Node& node) {
  return node.op.is(OpClass::kElementwise) && Chain::can_hold(node.op, types_of(node.inputs), node.outputs[0]->type);
}

// Returns a chain of the links of `first` and then those of `second`, which reads the result of `first`. The chain's
// inputs come with it.
std::pair<Chain, Values> joined(const Node& first, const Node& second) {
  Values inputs;
  for (const Node* node : {&first, &second}) {
    for (Value* input : node->inputs) {
      if (input != first.outputs[0] && std::find(inputs.begin(), inputs.end(), input) == inputs.end())
        inputs.push_back(input);
    }
  }
  Chain chain;
  const auto next_operand = [&] { return static_cast<int>(inputs.size() + chain.links.size()); };
  for (const Node* node : {&first, &second}) {
    std::vector<int> renumbered;
    for (const Value* input : node->inputs) {
      const auto position = std::find(inputs.begin(), inputs.end(), input);
      renumbered.push_back(position == inputs.end() ? next_operand() - 1 : static_cast<int>(position - inputs.begin()));
    }
    for (Chain::Link link : Chain::of(node->op, static_cast<int>(node->inputs.size())).links) {
      for (int& operand : link.operands) operand = renumbered[operand];
      renumbered.push_back(next_operand());
      chain.links.push_back(std::move(link));
    }
  }
  return {chain, inputs};
}

Patch extend_chain(Node& node, const Symbols& symbols) {
  if (!can_chain(node)) return {};
  for (Value* input : node.inputs) {
    // A smaller value would be computed again for each place that it is broadcast to.
    if (!input->producer || input->only_reader() != &node || !can_chain(*input->producer) ||
        !symbols.same(input->type.shape, node.outputs[0]->type.shape)) {
      continue;
    }
    const std::pair<Chain, Values> longer = joined(*input->producer, node);
    if (longer.second.size() > Chain::kMaxInputs || longer.first.links.size() > Chain::kMaxLinks) continue;
    return {[longer](Builder& b) { return emit(longer.first, b.exprs(longer.second)); }, {input->producer}};
  }
  return {};
}

}  // namespace

Rules chain_rules() { return {{"chain", extend_chain}}; }

}  // namespace cameo

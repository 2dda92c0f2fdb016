#include "engine/compiler/passes/rewrite.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {
namespace {

bool is_needed_elsewhere(const Patch& patch, const Node& root) {
  const auto is_inside = [&](const Node* node) {
    return node == &root || std::find(patch.absorbed.begin(), patch.absorbed.end(), node) != patch.absorbed.end();
  };
  return std::any_of(patch.absorbed.begin(), patch.absorbed.end(), [&](const Node* node) {
    const Value& value = *node->outputs[0];
    return node != &root && (value.is_output || !std::all_of(value.readers.begin(), value.readers.end(), is_inside));
  });
}

bool try_rule(const Rule& rule, Node& node, Graph& graph, NearMisses& near_misses) {
  Patch patch = rule.propose(node, graph.symbols());
  if (patch.replacement && is_needed_elsewhere(patch, node)) {
    patch = {.near_miss = "something else needs one of its intermediate values"};
  }
  if (patch.near_miss && rule.is_fusion)
    near_misses.insert(fmt::format("{} at {}: {}", rule.name, node.origin, patch.near_miss));
  if (!patch.replacement) return false;

  // A fused step is named after its matrix product or convolution, which is where its time goes.
  const auto main = std::find_if(patch.absorbed.begin(), patch.absorbed.end(),
                                 [](const Node* part) { return part->op.is(OpClass::kContraction); });
  graph.symbols().set_origin(main != patch.absorbed.end() ? (*main)->origin : node.origin);
  Builder builder(graph, std::next(node.position));
  Value* old = node.outputs[0];
  Expr replacement = patch.replacement(builder);
  if (!replacement) return false;

  if (replacement.dtype() != old->type.dtype) fail(ErrorCode::kInternal, "the rule '{}' changed a type", rule.name);
  // A one-element constant of high rank may have added axes.
  if (replacement.rank() != old->type.rank()) replacement = reshape(replacement, old->type.shape);
  graph.replace(old, replacement.value());
  graph.erase_if_dead(node);
  return true;
}

}  // namespace

void rewrite(Graph& graph, const std::vector<Rules>& rule_sets, NearMisses& near_misses) {
  Rules rules;
  for (const Rules& set : rule_sets) rules.insert(rules.end(), set.begin(), set.end());
  // Rules that undid each other would otherwise take all the memory there is.
  constexpr int64_t kMostRewritesPerValue = 256;
  int64_t allowance = kMostRewritesPerValue * graph.value_count();
  for (Node& node : graph.nodes()) {
    checkpoint(1000);
    if (node.erased || node.outputs.size() != 1 || node.binds_symbols || node.op.has(kImpure)) continue;
    for (const Rule& rule : rules) {
      if (!try_rule(rule, node, graph, near_misses)) continue;
      if (--allowance < 0) fail(ErrorCode::kInternal, "the rule '{}' never ends; try --no-optimize", rule.name);
      break;
    }
  }
  graph.sweep();
}

}  // namespace cameo

#pragma once

#include <functional>
#include <set>

#include "engine/graph/builder.h"

namespace cameo {

// What a rule proposes for a node's one output. Empty if the rule has nothing to do with the node.
struct Patch {
  // It may still back out, by giving a null Expr.
  std::function<Expr(Builder&)> replacement;

  // Nodes whose work the replacement takes over. The driver refuses the patch if anything else needs their results.
  std::vector<Node*> absorbed;

  // For a node that nearly matched: why it did not.
  const char* near_miss = nullptr;
};

// Rules only look upstream of their node, and change nothing themselves.
struct Rule {
  const char* name;
  Patch (*propose)(Node& node, const Symbols& symbols);
  bool is_fusion = false;  // so a refusal is worth reporting
};

using Rules = std::vector<Rule>;
using NearMisses = std::set<std::string>;

// Applies the first rule that fits to each node in order, and then to the nodes that it added.
void rewrite(Graph& graph, const std::vector<Rules>& rule_sets, NearMisses& near_misses);

}  // namespace cameo

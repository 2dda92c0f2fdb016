#pragma once

#include <functional>
#include <set>

#include "engine/graph/builder.h"

namespace cameo {

// A Patch is what a rule proposes in place of a node's one output. It is empty if the rule does not apply to the node.
struct Patch {
  // Builds the new value. It may still cancel the patch by returning a null Expr.
  std::function<Expr(Builder&)> replacement;

  // The replacement takes over the work of these nodes. rewrite() refuses the patch if anything else needs their
  // results.
  std::vector<Node*> absorbed;

  // If the node nearly matched, this says why it did not.
  const char* near_miss = nullptr;
};

// Rules only look upstream of their node, and change nothing themselves.
struct Rule {
  const char* name;
  Patch (*propose)(Node& node, const Symbols& symbols);
  bool is_fusion = false;  // Only the near misses of fusions are reported.
};

using Rules = std::vector<Rule>;
using NearMisses = std::set<std::string>;

// Applies the first rule that fits to each node in order, and then to the nodes that it added.
void rewrite(Graph& graph, const std::vector<Rules>& rule_sets, NearMisses& near_misses);

}  // namespace cameo

#include "engine/compiler/passes/expand.h"

#include "engine/graph/builder.h"
#include "ops/fail.h"

namespace cameo {

bool expand_declined(Graph& graph, const Executors& executors) {
  bool expanded = false;
  for (Node& node : graph.nodes()) {
    checkpoint(300);
    if (node.erased || node.op.form() != Op::Form::kComposite || executor_for(node, executors)) continue;
    // The expansion goes after the node, so that this loop also reaches any composites within it.
    Builder builder(graph, std::next(node.position));
    graph.symbols().set_origin(node.origin);
    const int stage = graph.symbols().stage();
    Exprs results;
    node.op.expand(builder.exprs(node.inputs), results);
    if (node.binds_symbols || graph.symbols().stage() != stage) {
      fail(ErrorCode::kInternal, "the composite {} has a size that depends on data", node.op.name());
    }
    for (size_t i = 0; i < results.size(); ++i) graph.replace(node.outputs[i], results[i].value());
    graph.erase_if_dead(node);
    expanded = true;
  }
  graph.sweep();
  return expanded;
}

}  // namespace cameo

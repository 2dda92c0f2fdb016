#include "engine/compiler/compile.h"

#include "engine/compiler/passes/expand_for_devices.h"
#include "engine/compiler/passes/fusions/bands.h"
#include "engine/compiler/passes/passes.h"

namespace cameo {

CompiledGraph compile(const Subgraph& source, const Tensors& known, const CompileOptions& options) {
  Graph graph;
  build(source, graph, known);
  std::vector<std::string> near_misses =
      run_passes(graph, options.target.executors, options.optimize, options.precision);
  expand_for_devices(graph, options.target, options.optimize);
  if (options.optimize) fuse_bands(graph, options.target);
  std::vector<ConstantPtr> constants;
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      if (input->constant) constants.push_back(input->constant);
    }
  }
  return {make_plan(graph, options.target), std::move(near_misses), std::move(constants)};
}

}  // namespace cameo

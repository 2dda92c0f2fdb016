#include "engine/compiler/passes/passes.h"

#include "engine/compiler/passes/expand.h"
#include "engine/compiler/passes/rules.h"

namespace cameo {

std::vector<std::string> run_passes(Graph& graph, const Executors& executors, bool optimize, Precision precision) {
  NearMisses near_misses;
  graph.sweep();
  if (optimize) {
    widen_half_floats(graph);
    rewrite(graph, {canonical_rules()}, near_misses);
    merge_duplicates(graph);
    // These fusions run before transposes move, while each formula still has the axes that it was written with.
    rewrite(graph, {canonical_rules(), activation_rules(), norm_rules(), attention_rules()}, near_misses);
    rewrite(graph, {canonical_rules(), layout_rules()}, near_misses);
    // These rules run before quantized weights are folded into floats.
    rewrite(graph, {quantization_rules()}, near_misses);
    narrow_to_slices(graph);
  }
  if (precision == Precision::kInt8) rewrite(graph, {folding_rules(), int8_precision_rules()}, near_misses);
  if (optimize) rewrite(graph, {folding_rules(), layer_rules()}, near_misses);
  expand_declined(graph, executors);
  rewrite(graph, {folding_rules()}, near_misses);
  if (optimize) {
    merge_duplicates(graph);
    rewrite(graph, {chain_rules()}, near_misses);
  }
  // Composites are expanded again, since whether an executor takes a node may depend on what has been folded.
  expand_declined(graph, executors);
  return {near_misses.begin(), near_misses.end()};
}

}  // namespace cameo

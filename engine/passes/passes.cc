#include "engine/passes/passes.h"

namespace cameo {

std::vector<std::string> run_passes(Graph& graph, const Executors& executors, bool) {
  expand_declined(graph, executors);
  return {};
}

}  // namespace cameo

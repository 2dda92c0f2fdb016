#pragma once

#include <string>
#include <vector>

#include "cameo/model_options.h"
#include "engine/compiler/interface/executor.h"

namespace cameo {

// Prepares a graph for planning on these executors. Without `optimize`, it only folds constants and expands the
// composites that no executor takes. Returns the fusions that nearly matched, each with its reason.
std::vector<std::string> run_passes(Graph& graph, const Executors& executors, bool optimize, Precision precision);

}  // namespace cameo

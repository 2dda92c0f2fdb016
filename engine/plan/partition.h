#pragma once

#include "engine/executors/executor.h"

namespace cameo {

using Executors = std::vector<const Executor*>;

// The first of the executors that takes the node, if any does.
const Executor* executor_for(const Node& node, const Executors& executors);

// Replaces each composite that no executor takes by its expansion. Returns whether there were any.
bool expand_declined(Graph& graph, const Executors& executors);

}  // namespace cameo

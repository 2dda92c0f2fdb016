#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// Replaces each composite that no executor takes by its expansion. Returns whether there were any.
bool expand_declined(Graph& graph, const Executors& executors);

}  // namespace cameo

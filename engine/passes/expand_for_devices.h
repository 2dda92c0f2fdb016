#pragma once

#include "engine/plan/plan.h"

namespace cameo {

// Replaces each composite that only the host takes by its expansion, if a device takes all of that.
void expand_for_devices(Graph& graph, const PlanOptions& options, bool optimize);

}  // namespace cameo

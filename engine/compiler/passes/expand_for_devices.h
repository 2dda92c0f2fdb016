#pragma once

#include "engine/compiler/interface/target.h"

namespace cameo {

// Replaces each composite that only the host takes by its expansion, if a device takes all of that.
void expand_for_devices(Graph& graph, const Target& target, bool optimize);

}  // namespace cameo

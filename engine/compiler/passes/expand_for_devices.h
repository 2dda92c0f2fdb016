#pragma once

#include "engine/compiler/interface/target.h"

namespace cameo {

// Replaces each composite that no device takes by its expansion, if a device takes every op of that expansion.
void expand_for_devices(Graph& graph, const Target& target, bool optimize);

}  // namespace cameo

#pragma once

#include "engine/compiler/interface/target.h"

namespace cameo {

// Fuses consecutive convolutions into a Bands op, where they would otherwise spend their time moving large images to
// and from memory. Graphs for devices are left alone.
void fuse_bands(Graph& graph, const Target& target);

}  // namespace cameo

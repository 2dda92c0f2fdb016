#pragma once

#include "engine/compiler/interface/target.h"

namespace cameo {

// Makes Bands of the convolutions that would spend their time moving large images. Graphs for devices are left alone.
void fuse_bands(Graph& graph, const Target& target);

}  // namespace cameo

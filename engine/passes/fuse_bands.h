#pragma once

#include "engine/plan/plan.h"

namespace cameo {

// Makes Bands of the convolutions that would spend their time moving large images. Graphs for devices are left alone.
void fuse_bands(Graph& graph, const PlanOptions& options);

}  // namespace cameo

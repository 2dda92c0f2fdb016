#pragma once

#include <optional>

#include "cameo/nodes.h"
#include "clients/cli/compare/difference.h"
#include "clients/cli/options.h"

namespace cameo::cli {

// These options run a model in the plainest way that cameo has.
ModelOptions reference_options();

// Names the node at which a run first differs from the reference, and the value that shows it.
struct Departure {
  NodeInfo node;
  Difference difference;
};

// Cuts the graph after ever fewer nodes, so that all before the cut are optimized as in the whole model. The node that
// it finds gives a difference, and the cut just before it gives none.
std::optional<Departure> find_departure(Engine& engine, const LoadOptions& load, const std::vector<NamedTensor>& inputs,
                                        double tolerance);

}  // namespace cameo::cli

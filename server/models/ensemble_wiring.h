#pragma once

#include <vector>

#include "server/models/servable.h"

// What is checked of an ensemble as it loads.
namespace cameo::server {

// The steps, each after those that it reads from. Throws unless they lead from the inputs to the outputs.
std::vector<const EnsembleStep*> ordered_steps(const ModelSpec& ensemble);

// `members` has each step's model. Throws unless they have the tensors that the steps map, and all that
// share a tensor agree on its type and shape.
void check_members(const ModelSpec& ensemble, const std::vector<ServablePtr>& members);

}  // namespace cameo::server

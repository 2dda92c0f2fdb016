#pragma once

#include <functional>
#include <queue>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "server/models/servable.h"

// This file orders the steps of an ensemble, and checks as it loads that they fit together.
namespace cameo::server {

// Follows which steps have all their inputs, as the ensemble's tensors become known one by one.
class ReadySteps {
 public:
  ReadySteps() = default;
  explicit ReadySteps(std::vector<const EnsembleStep*> steps);

  void provide(std::string_view tensor);

  // Removes the ready step that comes first in the list, and returns it. Returns null if none is ready.
  const EnsembleStep* take();

  // Returns the first step that still lacks an input, or null.
  const EnsembleStep* first_waiting() const;

 private:
  std::vector<const EnsembleStep*> steps_;
  std::vector<size_t> missing_;  // This counts the unknown inputs of each step.
  std::unordered_map<std::string_view, std::vector<size_t>> readers_;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready_;
};

// Returns the steps, each after those that it reads from. Throws unless they lead from the inputs to the outputs.
std::vector<const EnsembleStep*> ordered_steps(const ModelSpec& ensemble);

// `members` has each step's model. This throws unless those models have the tensors that the steps map, and all models
// that share a tensor agree on its type and shape.
void check_members(const ModelSpec& ensemble, const std::vector<ServablePtr>& members);

}  // namespace cameo::server

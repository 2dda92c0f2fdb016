#pragma once

#include "engine/runtime/state/state_map.h"

namespace cameo {

// Lets a decoder on a device send the host only its highest logits. Those are extra outputs of every plan, so a request
// that wants them and one that wants all logits still run in lock step.
class BestLogits {
 public:
  // These are the highest logits, their positions, and the shape of all the logits.
  static constexpr size_t kOutputs = 3;

  // Returns nothing unless the model has state and logits.
  static std::optional<BestLogits> find(const ModelInfo& info, const StateMap& state);

  Subgraph added_to(Subgraph model) const;

  // Turns a list of the model's wanted outputs, which is empty for all of them, into one of the plan's.
  void select(bool best_only, std::vector<bool>& wanted) const;

  // Leaves the invocation with the model's own outputs.
  void restore(Invocation& invocation) const;

 private:
  BestLogits(size_t logits, DType dtype, size_t own_outputs)
      : logits_(logits), dtype_(dtype), own_outputs_(own_outputs) {}

  size_t logits_;
  DType dtype_;
  size_t own_outputs_;
};

}  // namespace cameo

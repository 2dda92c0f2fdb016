#pragma once

#include "engine/runtime/program.h"
#include "engine/runtime/signature.h"

namespace cameo {

// What one sequence keeps, by the number of the input that it feeds.
struct KeptState {
  Tensors tensors;
  std::vector<Room> rooms;
};

// Which of a model's outputs feed which of its inputs in the next step of a sequence.
class StateMap {
 public:
  // The given pairs, and the key-value caches and recurrent states that exporters' names give away.
  StateMap(const Signature& signature, std::vector<StatePair> given);

  const std::vector<StatePair>& pairs() const { return pairs_; }
  const std::vector<std::pair<int, int>>& indices() const { return indices_; }  // input and output

  // Fills the slots of state inputs that the request left out, and returns the room of every input. First values are
  // made in `fresh`.
  std::vector<Room> supply(const KeptState& kept, std::span<const Tensor*> slots, Tensors& fresh) const;

  // Takes the state outputs of a request that has succeeded.
  void commit(const Invocation& invocation, KeptState& kept) const;

 private:
  Tensor first_value(size_t pair, std::span<const Tensor* const> slots) const;

  const ModelInfo& info_;
  std::vector<StatePair> pairs_;
  std::vector<std::pair<int, int>> indices_;
};

}  // namespace cameo

#pragma once

#include "cameo/model.h"
#include "engine/compiler/onnx/state_uses.h"

namespace cameo {

// Makes the value of one state input for the first step of a sequence, if it has no initializer and nobody gives one.
// That value is zeros. Each open axis takes its size from the graph or the request, and a size that would be a guess is
// refused.
class FirstState {
 public:
  // `slots` has the request's tensor for each of the model's inputs, or null.
  using Slots = std::span<const Tensor* const>;

  FirstState(const ModelInfo& info, int input, const StatePair& pair, const onnx::StateUse& use);

  struct Zeros {
    Tensor tensor;
    bool awaits_check = false;  // A size is only the likeliest one, and the graph will fail if it is wrong.
  };
  Zeros make(Slots slots) const;

  // Throws if `next`, which the first step made from `first`, shows that an axis was misread.
  void check(const Tensor& first, const Tensor& next) const;

  // Returns a sentence that tells the user how to supply the first value.
  std::string advice() const;

 private:
  std::optional<int64_t> stated_size(int axis, Slots slots) const;
  int64_t likeliest_size(int axis, Slots slots) const;
  [[noreturn]] void refuse(int axis) const;

  const ModelInfo& info_;
  const Port& port_;
  const onnx::StateUse use_;
  std::optional<std::vector<int64_t>> shape_;  // -1 marks an open axis.
  bool is_declared_;                           // The caller said that it is state, and with which shape.
  int growing_axis_ = -1;
};

}  // namespace cameo

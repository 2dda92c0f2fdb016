#pragma once

#include "ops/op.h"

namespace cameo {

// Computes base * length + index from the int64 inputs (base, index), which is one step in turning coordinates into a
// flat position. The inputs broadcast. A negative index counts from the end, and one out of range is an error.
struct Locate {
  static constexpr OpInfo kInfo{"Locate", OpClass::kOpaque, kAnyStrides};
  Dim length;

  auto attributes() const { return std::tie(length); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// kMean averages the old value and all its updates. For integers, the mean is rounded down.
enum class ScatterFn { kReplace, kAdd, kMul, kMax, kMin, kMean };

// Returns the data, with each update combined into its row in turn. The inputs are the data [N, rest...], the int64
// indices [K] and the updates [K, rest...].
struct Scatter {
  static constexpr OpInfo kInfo{"Scatter", OpClass::kGather};
  ScatterFn fn;

  auto attributes() const { return std::tie(fn); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Returns the coordinates of the true entries of a tensor of bools, as int64 [rank, count].
struct NonZero {
  static constexpr OpInfo kInfo{"NonZero", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

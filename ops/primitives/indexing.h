#pragma once

#include "ops/op.h"

namespace cameo {

// (base, index) to base * length + index, all int64: one step from coordinates to a flat position. The inputs
// broadcast. A negative index counts from the end; one out of range is an error.
struct Locate {
  static constexpr OpInfo kInfo{"Locate", OpClass::kOpaque, kAnyStrides};
  Dim length;

  auto attributes() const { return std::tie(length); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// The mean is of the old value and all its updates. For integers it is rounded down.
enum class ScatterFn { kReplace, kAdd, kMul, kMax, kMin, kMean };

// (data [N, rest...], int64 indices [K], updates [K, rest...]): the data, with each update combined into its row in
// turn.
struct Scatter {
  static constexpr OpInfo kInfo{"Scatter", OpClass::kGather};
  ScatterFn fn;

  auto attributes() const { return std::tie(fn); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// The coordinates of the true entries of a tensor of bools, as int64 [rank, count].
struct NonZero {
  static constexpr OpInfo kInfo{"NonZero", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

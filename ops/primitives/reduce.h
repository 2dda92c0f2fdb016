#pragma once

#include "ops/op.h"

namespace cameo {

enum class ReduceFn { kSum, kMean, kProduct, kMax, kMin };

std::string_view name_of(ReduceFn fn);

// The reduced axes stay, with size 1. Reducing nothing gives the identity, and maxima and minima pass NaN on.
struct Reduce {
  static constexpr OpInfo kInfo{"Reduce", OpClass::kReduce, kAnyStrides};
  ReduceFn fn;
  std::vector<int> axes;  // These are in ascending order.

  auto attributes() const { return std::tie(fn, axes); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

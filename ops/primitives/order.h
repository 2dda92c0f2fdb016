#pragma once

#include <cmath>

#include "ops/op.h"

namespace cameo {

// Orders values so that all NaNs are equal and come last.
template <typename T>
bool comes_before(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) return a < b || (std::isnan(b) && !std::isnan(a));
  return a < b;
}

// In the ops below, NaN is larger than every number and equal to itself. Of equal values, the earlier comes first.

// Returns the int64 positions of the k largest or smallest values along the last axis, best first.
struct TopK {
  static constexpr OpInfo kInfo{"TopK", OpClass::kOpaque};
  Dim k;
  bool largest;

  auto attributes() const { return std::tie(k, largest); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Finds the distinct rows of a matrix of numbers or strings. Gives three int64 vectors: where each first occurs, which
// of them each row is, and how often each occurs. They are in ascending order if `sorted`, else in order of occurrence.
struct Unique {
  static constexpr OpInfo kInfo{"Unique", OpClass::kOpaque};
  bool sorted;

  auto attributes() const { return std::tie(sorted); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

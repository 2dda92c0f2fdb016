#pragma once

#include "ops/op.h"

namespace cameo {

enum class CumulateFn { kSum, kProduct, kLogSumExp };

// Combines each entry along an axis with all the entries before it, as a cumulative sum does.
struct Cumulate {
  static constexpr OpInfo kInfo{"Cumulate", OpClass::kOpaque};
  CumulateFn fn;
  int axis;

  auto attributes() const { return std::tie(fn, axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

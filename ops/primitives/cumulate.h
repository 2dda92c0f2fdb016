#pragma once

#include "ops/op.h"

namespace cameo {

enum class CumulateFn { kSum, kProduct, kLogSumExp };

// Each entry along an axis, combined with all before it.
struct Cumulate {
  static constexpr OpInfo kInfo{"Cumulate", OpClass::kOpaque};
  CumulateFn fn;
  int axis;

  auto attributes() const { return std::tie(fn, axis); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

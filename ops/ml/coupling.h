#pragma once

#include "ops/op.h"

namespace cameo {

// Turns pairwise probabilities [N, pairs] into the probability of each class, [N, classes]. The pairs are (0, 1), (0,
// 2), ..., (1, 2), ..., and each entry is the probability that the first class beats the second. This is the second
// method of Wu, Lin and Weng (2004).
struct CouplePairs {
  static constexpr OpInfo kInfo{"CouplePairs", OpClass::kOpaque};
  int64_t classes;

  auto attributes() const { return std::tie(classes); }
  Types infer(const Types& in, Symbols&) const { return {{in[0].dtype, {in[0].shape[0], classes}}}; }
  void evaluate(const Call& call) const;
};

}  // namespace cameo

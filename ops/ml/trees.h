#pragma once

#include "ops/op.h"

namespace cameo {

// Holds decision trees. Every kind of test that ONNX has becomes one or more tests of whether a feature lies in an
// interval.
struct Forest {
  // A link is the index of a branch or, if it is negative, the bitwise complement of the index of a leaf.
  using Link = int32_t;

  struct Branch {
    double low;  // The interval includes both its ends.
    double high;
    int32_t feature;
    bool nan_is_inside;
    Link inside;
    Link outside;
  };

  struct Vote {
    int32_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  int64_t targets = 0;
};

enum class Aggregation { kSum, kMin, kMax };

// Sends each row of x, [N, features], down every tree, and tallies the votes of the leaves that it reaches. The result
// is [N, targets], of x's float type, with 0 for a target that got no vote.
struct Trees {
  static constexpr OpInfo kInfo{"Trees", OpClass::kOpaque};
  std::shared_ptr<const Forest> forest;
  Aggregation aggregation = Aggregation::kSum;

  auto attributes() const { return std::tie(forest, aggregation); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

#pragma once

#include "ops/expr.h"

namespace cameo {

// Runs several elementwise ops in one pass, so that their intermediate values never reach memory.
struct Chain {
  static constexpr OpInfo kInfo{"Chain", OpClass::kElementwise, kInPlace};
  static constexpr int kMaxInputs = RowWalk::kMaxViews - 1;
  static constexpr int kMaxLinks = 24;

  // Operands are numbered: first the chain's inputs, then the result of each link. The last result is the chain's.
  struct Link {
    Op op;
    std::vector<int> operands;

    auto attributes() const { return std::tuple(op.to_string(), operands); }
  };
  std::vector<Link> links;

  auto attributes() const { return std::tie(links); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;

  // Returns `op`, which has this many inputs, as a chain.
  static Chain of(const Op& op, int inputs);

  // Returns whether `op` can be a link. Chains hold elementwise primitives and activations on float32 and bool.
  static bool can_hold(const Op& op, const Types& inputs, const Type& result);
};

}  // namespace cameo

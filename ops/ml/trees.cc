#include "ops/ml/trees.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

// Branches may share a subtree, but no path may lead nowhere or in a circle.
void check_links(const Forest& forest) {
  std::vector<int> parents(forest.branches.size());
  const auto check = [&](Forest::Link link) {
    expect(link < 0 ? ~link < std::ssize(forest.leaves) : link < std::ssize(forest.branches),
           "a tree leads to a node that does not exist");
  };
  std::ranges::for_each(forest.roots, check);
  for (const Forest::Branch& branch : forest.branches) {
    for (const Forest::Link child : {branch.inside, branch.outside}) {
      check(child);
      if (child >= 0) ++parents[child];
    }
  }

  // This removes branches that have no parent left. A branch on a cycle always has one, so it is never removed.
  std::vector<Forest::Link> removed;
  for (Forest::Link link = 0; link < std::ssize(parents); ++link) {
    if (parents[link] == 0) removed.push_back(link);
  }
  for (size_t i = 0; i < removed.size(); ++i) {
    for (const Forest::Link child : {forest.branches[removed[i]].inside, forest.branches[removed[i]].outside}) {
      if (child >= 0 && --parents[child] == 0) removed.push_back(child);
    }
  }
  expect(removed.size() == parents.size(), "the nodes of a tree link to each other in a circle");
}

const std::vector<Forest::Vote>& descend(const Forest& forest, Forest::Link link, const View& x, int64_t row) {
  while (link >= 0) {
    const Forest::Branch& branch = forest.branches[link];
    checkpoint(10);
    const auto value = load<double>(x, row * x.shape[1] + branch.feature);
    const bool inside = std::isnan(value) ? branch.nan_is_inside : branch.low <= value && value <= branch.high;
    link = inside ? branch.inside : branch.outside;
  }
  return forest.leaves[~link];
}

}  // namespace

Types Trees::infer(const Types& in, Symbols& symbols) const {
  expect(is_float(in[0].dtype) && in[0].rank() == 2, "trees take rows of floats, not {}", to_string(in[0]));
  check_links(*forest);
  int64_t features = 0;
  for (const Forest::Branch& branch : forest->branches) {
    expect(branch.feature >= 0, "a tree tests feature {}", branch.feature);
    features = std::max(features, int64_t{branch.feature} + 1);
  }
  for (const auto& votes : forest->leaves) {
    for (const Forest::Vote& vote : votes) {
      expect(vote.target >= 0 && vote.target < forest->targets, "a leaf votes for target {}, but there are {}",
             vote.target, forest->targets);
    }
  }
  symbols.require(is_at_most(features, in[0].shape[1]), "the trees test {} features, but the input is {}",
                  {{features}, in[0].shape});
  return {{in[0].dtype, {in[0].shape[0], forest->targets}}};
}

void Trees::evaluate(const Call& call) const {
  const View& x = call.in[0];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    std::vector<std::optional<double>> totals(forest->targets);
    for (const Forest::Link root : forest->roots) {
      for (const auto& [target, weight] : descend(*forest, root, x, row)) {
        checkpoint(5);
        std::optional<double>& total = totals[target];
        if (aggregation == Aggregation::kSum) total = total.value_or(0) + weight;
        if (aggregation == Aggregation::kMin) total = std::min(total.value_or(weight), weight);
        if (aggregation == Aggregation::kMax) total = std::max(total.value_or(weight), weight);
      }
    }
    for (int64_t target = 0; target < forest->targets; ++target) {
      store(call.out[0], row * forest->targets + target, totals[target].value_or(0));
    }
  }
}

}  // namespace cameo

// A descent through a tree is a chain of loads that each wait for the last, and of branches that cannot be predicted.
// This kernel therefore interleaves many descents, a level at a time, with arithmetic in place of the branches.

#include "ops/ml/trees.h"

#include <bit>
#include <cmath>
#include <limits>

#include "engine/executors/cpu/kernels.h"

namespace cameo::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// This many descents at once hide the latency of the L2 cache.
constexpr int kDescents = 16;

// This many rows go through one tree before the next, so that the tree is fetched once for all of them.
constexpr int64_t kBlockRows = 128;

// Holds a branch's test for float32 values, rewritten so that NaN fails it, as NaN fails every comparison.
struct Test {
  float low;
  float high;
  Forest::Link passed;
  Forest::Link failed;

  static bool exists_for(const Forest::Branch& branch) {
    return !branch.nan_is_inside || (branch.low == -kInfinity) != (branch.high == kInfinity);
  }

  static Test of(const Forest::Branch& branch) {
    const auto low = static_cast<float>(branch.low), high = static_cast<float>(branch.high);
    const Test direct{low < branch.low ? std::nextafter(low, kInfinity) : low,
                      high > branch.high ? std::nextafter(high, -kInfinity) : high, branch.inside, branch.outside};
    if (!branch.nan_is_inside) return direct;
    if (branch.low == -kInfinity)
      return {std::nextafter(direct.high, kInfinity), kInfinity, branch.outside, branch.inside};
    return {-kInfinity, std::nextafter(direct.low, -kInfinity), branch.outside, branch.inside};
  }
};

class TreesKernel final : public Kernel {
 public:
  explicit TreesKernel(const Node& node) {
    const Forest& forest = *node.op.as<Trees>()->forest;
    trees_ = std::ssize(forest.roots);
    first_votes_.push_back(0);
    for (const auto& leaf : forest.leaves) {
      for (const auto& [target, weight] : leaf) {
        if (weight != 0) votes_.push_back({target, static_cast<float>(weight)});
      }
      first_votes_.push_back(static_cast<int32_t>(votes_.size()));
    }
    lay_out(forest);
  }

  std::string name() const override { return "interleaved trees"; }

 private:
  // The two children of a branch lie side by side, and a descent goes to `next`, plus 1 if the test passes. A leaf has
  // a `low` of NaN, which fails the test, holds its link in `high`, and is its own `next`.
  struct Stop {
    float low;
    float high;
    int32_t feature;
    int32_t next;
  };

  struct Vote {
    int32_t target;
    float weight;
  };

  // The roots come first, and then each tree breadth first.
  void lay_out(const Forest& forest) {
    std::vector<Forest::Link> links = forest.roots;
    std::vector<int32_t> children(forest.branches.size(), -1);  // Branches that share a subtree share its stops.
    const auto place = [&](int32_t index) {
      const Forest::Link link = links[index];
      if (link < 0) return Stop{.low = std::nanf(""), .high = std::bit_cast<float>(link), .feature = 0, .next = index};
      const Test test = Test::of(forest.branches[link]);
      if (children[link] < 0) {
        children[link] = static_cast<int32_t>(links.size());
        links.insert(links.end(), {test.failed, test.passed});
      }
      return Stop{.low = test.low, .high = test.high, .feature = forest.branches[link].feature, .next = children[link]};
    };
    stops_.resize(trees_);
    for (int32_t tree = 0; tree < trees_; ++tree) {
      stops_[tree] = place(tree);
      while (stops_.size() < links.size()) stops_.push_back(place(static_cast<int32_t>(stops_.size())));
    }
  }

  void run_one(const Call& call, Team& team) const override {
    const int64_t rows = call.in[0].shape[0], features = call.in[0].shape[1], targets = call.out[0].shape[1];
    const int64_t blocks = ceil_div(rows, std::min(kBlockRows, round_up(ceil_div(rows, team.size()), kDescents)));
    team.parallel_for(blocks, [&](int64_t block, int) {
      const int64_t first = rows * block / blocks, count = rows * (block + 1) / blocks - first;
      add_votes(call.in[0].as<float>() + first * features, features, call.out[0].as<float>() + first * targets, targets,
                count);
    });
  }

  // Each row's votes are added in the order of the trees, whichever rows it is with.
  void add_votes(const float* x, int64_t features, float* totals, int64_t targets, int64_t rows) const {
    std::fill_n(totals, rows * targets, 0.0f);
    for (int64_t tree = 0, row = 0; tree < trees_;) {
      int32_t places[kDescents];
      const float* inputs[kDescents];
      float* outputs[kDescents];
      int count = 0;
      for (; count < kDescents && tree < trees_; ++count) {
        places[count] = static_cast<int32_t>(tree);
        inputs[count] = x + row * features;
        outputs[count] = totals + row * targets;
        if (++row < rows) continue;
        row = 0;
        ++tree;
      }

      for (int32_t moved = 1; moved != 0;) {
        checkpoint(2 * kDescents);
        moved = 0;
#pragma GCC unroll 4
        for (int i = 0; i < count; ++i) {
          const Stop& stop = stops_[places[i]];
          const float value = inputs[i][stop.feature];
          const int32_t next = stop.next + (static_cast<int>(value >= stop.low) & static_cast<int>(value <= stop.high));
          moved |= next ^ places[i];
          places[i] = next;
        }
      }

      for (int i = 0; i < count; ++i) {
        const int32_t leaf = ~std::bit_cast<Forest::Link>(stops_[places[i]].high);
        for (int32_t v = first_votes_[leaf]; v < first_votes_[leaf + 1]; ++v)
          outputs[i][votes_[v].target] += votes_[v].weight;
      }
    }
  }

  int64_t trees_;
  std::vector<Stop> stops_;
  std::vector<Vote> votes_;
  std::vector<int32_t> first_votes_;  // There is an entry for each leaf, and one for the end.
};

bool takes(const Node& node) {
  if (!is_float32<Trees>(node)) return false;
  const Trees& op = *node.op.as<Trees>();
  return op.aggregation == Aggregation::kSum && !op.forest->branches.empty() &&
         std::ranges::all_of(op.forest->branches, Test::exists_for);
}

}  // namespace

const KernelFamily kTrees{takes, compile_as<TreesKernel>};

}  // namespace cameo::cpu

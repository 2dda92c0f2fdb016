#include "ops/ml/trees.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "engine/compiler/onnx/operators/ml/common.h"

namespace cameo::onnx {
namespace {

using Link = Forest::Link;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The tests are numbered as in TreeEnsemble's "nodes_modes".
enum Test { kAtMost, kLess, kAtLeast, kGreater, kEqual, kUnequal, kMember };
constexpr std::string_view kTestNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                           "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

// A wrong index in the file must not wrap around to one that looks valid.
int32_t narrowed(int64_t index) {
  expect(index >= 0 && index <= INT32_MAX, "a tree refers to number {}, which is not a valid index", index);
  return static_cast<int32_t>(index);
}

Forest::Branch make_branch(int64_t test, int64_t feature, double value, bool nan_passes, Link passed, Link failed) {
  expect(test >= kAtMost && test <= kMember, "a tree has the unknown mode {}", test);
  // The strict tests are stored as negations of the others, so that every interval includes its ends.
  const bool negated = test == kLess || test == kGreater || test == kUnequal;
  return {.low = test == kAtMost || test == kGreater ? -kInfinity : value,
          .high = test == kAtLeast || test == kLess ? kInfinity : value,
          .feature = narrowed(feature),
          .nan_is_inside = nan_passes != negated,
          .inside = negated ? failed : passed,
          .outside = negated ? passed : failed};
}

// Reads an attribute with an entry for each of `count` nodes or votes.
const std::vector<int64_t>& column(const Operation& node, const std::string& name, size_t count) {
  expect(node.integers(name).size() == count, "the attribute '{}' must have {} entries", name, count);
  return node.integers(name);
}

// Reads numbers that may be given as a list or as a tensor. The result is empty if neither is given.
std::vector<double> numbers(const Operation& node, const std::string& name) {
  const std::string present = node.has(name + "_as_tensor") ? name + "_as_tensor" : name;
  if (!node.has(present)) return {};
  const Tensor list = list_attribute(node, present).cast(DType::kFloat64);
  return {list.values<double>().begin(), list.values<double>().end()};
}

std::vector<double> numbers(const Operation& node, const std::string& name, size_t count) {
  std::vector<double> list = numbers(node, name);
  expect(list.size() == count, "the attribute '{}' must have {} entries", name, count);
  return list;
}

std::vector<int64_t> nan_passes(const Operation& node, size_t count) {
  const std::string name = "nodes_missing_value_tracks_true";
  return node.integers(name).empty() ? std::vector<int64_t>(count) : column(node, name, count);
}

// The older operators list leaves among the nodes, and name each by its tree and a number within it. `votes` is the
// prefix of the attributes that give the leaves' votes.
Forest read_listed_forest(const Operation& node, const std::string& votes, int64_t targets) {
  const std::vector<std::string>& modes = node.texts("nodes_modes");
  const size_t count = modes.size();
  const auto &trees = column(node, "nodes_treeids", count), &ids = column(node, "nodes_nodeids", count);

  Forest forest{.targets = targets};
  std::map<std::pair<int64_t, int64_t>, Link> links;
  std::map<int64_t, Link> roots;  // A tree's root is listed first.
  Link leaves = 0, branches = 0;
  for (size_t i = 0; i < count; ++i) {
    const Link link = modes[i] == "LEAF" ? ~leaves++ : branches++;
    expect(links.emplace(std::pair(trees[i], ids[i]), link).second, "tree {} has two nodes with the id {}", trees[i],
           ids[i]);
    if (roots.emplace(trees[i], link).second) forest.roots.push_back(link);
  }
  const auto link_to = [&](int64_t tree, int64_t id) {
    const auto found = links.find({tree, id});
    expect(found != links.end(), "tree {} has no node {}", tree, id);
    return found->second;
  };

  const auto &passed = column(node, "nodes_truenodeids", count), &failed = column(node, "nodes_falsenodeids", count);
  const auto& features = column(node, "nodes_featureids", count);
  const std::vector<double> values = numbers(node, "nodes_values", count);
  const std::vector<int64_t> nan_pass = nan_passes(node, count);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* test = std::ranges::find(kTestNames, modes[i]);
    expect(test != std::end(kTestNames), "a tree has the unknown mode '{}'", modes[i]);
    forest.branches.push_back(make_branch(test - kTestNames, features[i], values[i], nan_pass[i] != 0,
                                          link_to(trees[i], passed[i]), link_to(trees[i], failed[i])));
  }

  const std::vector<double> weights = numbers(node, votes + "_weights");
  const auto& voting_trees = column(node, votes + "_treeids", weights.size());
  const auto& voters = column(node, votes + "_nodeids", weights.size());
  const auto& choices = column(node, votes + "_ids", weights.size());
  forest.leaves.resize(leaves);
  for (size_t i = 0; i < weights.size(); ++i) {
    // Some exporters give votes to branches too, which no row ends at.
    if (const Link leaf = link_to(voting_trees[i], voters[i]); leaf < 0) {
      forest.leaves[~leaf].push_back({narrowed(choices[i]), weights[i]});
    }
  }
  return forest;
}

// Follows `test` with a chain of tests for equality, one for each of the members up to the next NaN.
void add_member_tests(Forest& forest, Link test, std::span<const double>& members) {
  for (; !members.empty() && !std::isnan(members[0]); members = members.subspan(1)) {
    Forest::Branch next = forest.branches[test];
    next.low = next.high = members[0];
    test = forest.branches[test].outside = narrowed(std::ssize(forest.branches));
    forest.branches.push_back(next);
  }
  expect(!members.empty(), "each set in 'membership_values' must end with a NaN");
  members = members.subspan(1);
}

Forest read_indexed_forest(const Operation& node) {
  Forest forest{.targets = node.positive("n_targets")};
  const std::vector<double> weights = numbers(node, "leaf_weights");
  for (size_t i = 0; const int64_t target : column(node, "leaf_targetids", weights.size())) {
    forest.leaves.push_back({{narrowed(target), weights[i++]}});
  }
  for (const int64_t root : node.integers("tree_roots")) forest.roots.push_back(narrowed(root));

  const std::vector<double> tests = numbers(node, "nodes_modes");
  const size_t count = tests.size();
  const auto links = [&](const std::string& side) {
    const auto& is_leaf = column(node, "nodes_" + side + "leafs", count);
    std::vector<Link> result;
    for (const int64_t index : column(node, "nodes_" + side + "nodeids", count)) {
      result.push_back(is_leaf[result.size()] ? ~narrowed(index) : narrowed(index));
    }
    return result;
  };
  const std::vector<Link> passed = links("true"), failed = links("false");
  const auto& features = column(node, "nodes_featureids", count);
  const std::vector<double> splits = numbers(node, "nodes_splits", count);
  const std::vector<int64_t> nan_pass = nan_passes(node, count);
  for (size_t i = 0; i < count; ++i) {
    // A test for membership starts as a comparison with NaN, which nothing equals.
    const double split = tests[i] == +kMember ? std::nan("") : splits[i];
    forest.branches.push_back(
        make_branch(std::lround(tests[i]), features[i], split, nan_pass[i] != 0, passed[i], failed[i]));
  }

  const std::vector<double> sets = numbers(node, "membership_values");
  std::span<const double> members = sets;
  for (Link i = 0; i < count; ++i) {
    if (tests[i] == +kMember) add_member_tests(forest, i, members);
  }
  return forest;
}

// Integer features are converted to the type of the thresholds, since float32 would round the large ones.
DType feature_type(const Operation& node) {
  const char* const name = "nodes_values_as_tensor";
  const bool meets_doubles =
      is_integer(node[0].dtype()) && node.has(name) && node.tensor(name).dtype() == DType::kFloat64;
  return meets_doubles || node[0].dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Expr evaluate_forest(const Operation& node, Forest forest, std::string_view aggregate = "SUM") {
  const Expr x = feature_rows(node, feature_type(node));
  const double trees = std::max<size_t>(forest.roots.size(), 1);
  const Aggregation aggregation = aggregate == "MIN"   ? Aggregation::kMin
                                  : aggregate == "MAX" ? Aggregation::kMax
                                                       : Aggregation::kSum;
  const Expr scores = emit(Trees{std::make_shared<Forest>(std::move(forest)), aggregation}, {x});
  return aggregate == "AVERAGE" ? scores / trees : scores;
}

Expr plus_base(Expr scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  return scores + cast(builder_of(scores).constant(Tensor::of({std::ssize(base)}, base)), scores.dtype());
}

Expr regressor(const Operation& node) {
  const Expr scores = evaluate_forest(node, read_listed_forest(node, "target", node.positive("n_targets", 1)),
                                      node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const Expr y = transform_scores(plus_base(scores, numbers(node, "base_values")), node.text("post_transform", "NONE"));
  return cast(y, DType::kFloat32);
}

Exprs classifier(const Operation& node) {
  Forest forest = read_listed_forest(node, "class", class_labels(node).size());
  const std::vector<double> base = numbers(node, "base_values");
  const std::vector<int64_t>& classes = node.integers("class_ids");
  if (forest.targets != 2 || std::ranges::adjacent_find(classes, std::not_equal_to()) != classes.end()) {
    return classify(node, plus_base(evaluate_forest(node, std::move(forest)), base));
  }

  // The two classes share one score, which is that of the second class, whichever class the votes name.
  bool is_margin = node.text("post_transform", "NONE") != "NONE" && node.text("post_transform") != "PROBIT";
  forest.targets = 1;
  for (auto& votes : forest.leaves) {
    for (Forest::Vote& vote : votes) {
      vote.target = 0;
      is_margin |= vote.weight < 0;
    }
  }
  const Expr score = evaluate_forest(node, std::move(forest)) + (base.empty() ? 0 : base.back());
  return classify(node, is_margin ? both_margins(score) : concat({1 - score, score}, 1));
}

template <size_t kCount>
std::string_view numbered_choice(const Operation& node, std::string_view name, int64_t otherwise,
                                 const std::string_view (&choices)[kCount]) {
  const int64_t number = node.integer(name, otherwise);
  expect(number >= 0 && number < kCount, "the attribute '{}' must lie between 0 and {}", name, kCount - 1);
  return choices[number];
}

Expr ensemble(const Operation& node) {
  const auto aggregate = numbered_choice(node, "aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"});
  const auto transform =
      numbered_choice(node, "post_transform", 0, {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  return cast(transform_scores(evaluate_forest(node, read_indexed_forest(node), aggregate), transform),
              node[0].dtype());
}

constexpr Operator kOperators[] = {
    {"TreeEnsemble", ensemble,
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
     "nodes_truenodeids post_transform tree_roots"},
    {"TreeEnsembleClassifier", classifier,
     "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
     "classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids nodes_hitrates "
     "nodes_hitrates_as_tensor "
     "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
     "nodes_values_as_tensor post_transform"},
    {"TreeEnsembleRegressor", regressor,
     "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids "
     "nodes_hitrates "
     "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
     "nodes_truenodeids "
     "nodes_values nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids target_weights "
     "target_weights_as_tensor"},
};

}  // namespace

Family tree_operators() { return {"Tree ensembles", "ai.onnx.ml", kOperators}; }

}  // namespace cameo::onnx

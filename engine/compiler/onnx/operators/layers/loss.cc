#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

Expr negative_log_likelihood(const Operation& node, Expr log_probabilities) {
  Expr target = as_indices(node[1]), ignored;
  if (node.has("ignore_index")) {
    ignored = equal(target, scalar_size(target, node.integer("ignore_index")));
    target = select(ignored, 0, target);
  }
  const auto unless_ignored = [&](Expr x) { return ignored ? select(ignored, 0, x) : x; };
  const Expr weights = unless_ignored(node.optional(2) ? gather(widened(node.of_rank(2, 1)), target, 0)
                                                       : full(log_probabilities, target.shape(), 1));
  const Expr losses =
      -unless_ignored(squeeze(gather_elements(log_probabilities, unsqueeze(target, 1), 1), 1)) * weights;

  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Expr x) { return reshape(reduce(ReduceFn::kSum, x, axes_from(0, x.rank())), {}); };
  return cast(reduction == "none"  ? losses
              : reduction == "sum" ? total(losses)
                                   : total(losses) / total(weights),
              node[0].dtype());
}

Exprs softmax_cross_entropy(const Operation& node) {
  const Expr log_probabilities = log_softmax(widened(node.of_rank_at_least(0, 2)), 1);
  return {negative_log_likelihood(node, log_probabilities), cast(log_probabilities, node[0].dtype())};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss",
     [](const Operation& node) { return negative_log_likelihood(node, widened(node.of_rank_at_least(0, 2))); },
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, "ignore_index reduction"},
};

}  // namespace

Family loss_operators() { return {"Losses", "", kOperators}; }

}  // namespace cameo::onnx

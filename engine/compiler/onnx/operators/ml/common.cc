#include "engine/compiler/onnx/operators/ml/common.h"

#include <limits>
#include <numbers>

#include "engine/compiler/onnx/file/syntax.h"
#include "ops/composites/normalize.h"

namespace cameo::onnx {
namespace {

// This uses Winitzki's approximation of the inverse error function, which ONNX's reference and ONNX Runtime both use.
Expr probit(Expr p) {
  constexpr double kA = 0.147;
  const Expr x = 2 * p - 1, logarithm = log((1 - x) * (1 + x));
  const Expr middle = logarithm / 2 + 2 / (std::numbers::pi * kA);
  return unary(UnaryFn::kSign, x) * sqrt(sqrt(middle * middle - logarithm / kA) - middle) * std::numbers::sqrt2;
}

// Computes a softmax in which zeros take no part.
Expr softmax_of_nonzero(Expr scores) {
  const Expr is_zero = less_equal(abs(scores), 1e-7);
  return select(is_zero, 0, emit(Softmax{1}, {select(is_zero, -std::numeric_limits<double>::infinity(), scores)}));
}

}  // namespace

Expr feature_rows(const Operation& node, DType dtype) {
  const Expr x = node.of_rank_at_least(0, 1);
  expect(x.dtype() != DType::kString, "it takes numbers, not strings");
  return cast(x.rank() == 1 ? unsqueeze(x, 0) : merge_axes(x, 1, x.rank()), dtype);
}

Tensor list_attribute(const Operation& node, std::string_view name) {
  const Attribute& attribute = node.attribute(name);
  if (attribute.tensor) {
    const Tensor tensor = node.builder().read_constant(node.tensor(name));
    return tensor.reshaped({tensor.size()});
  }
  if (!attribute.strings.empty()) return Tensor::of({std::ssize(attribute.strings)}, attribute.strings);
  if (!attribute.ints.empty()) return Tensor::of({std::ssize(attribute.ints)}, attribute.ints);
  return Tensor::of({std::ssize(attribute.floats)}, attribute.floats);
}

Tensor first_list_attribute(const Operation& node, std::initializer_list<std::string_view> names) {
  std::string all;
  for (const std::string_view name : names) {
    if (Tensor list = node.has(name) ? list_attribute(node, name) : Tensor(); list.size() > 0) return list;
    all += fmt::format("{}'{}'", all.empty() ? "" : ", ", name);
  }
  fail(ErrorCode::kInvalidModel, "one of the attributes {} must have entries", all);
}

Expr float_list(const Operation& node, std::string_view name) {
  return node.builder().constant(Tensor::of({std::ssize(node.reals(name))}, node.reals(name)));
}

Expr transform_scores(Expr scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return sigmoid(scores);
  if (transform == "SOFTMAX") return emit(Softmax{1}, {scores});
  if (transform == "SOFTMAX_ZERO") return softmax_of_nonzero(scores);
  if (transform == "PROBIT") return probit(scores);
  fail(ErrorCode::kUnsupported, "the transform '{}' is unknown", transform);
}

Tensor class_labels(const Operation& node) {
  return first_list_attribute(node, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
}

Exprs classify(const Operation& node, Expr scores) {
  const Expr labels = node.builder().constant(class_labels(node));
  expect(labels.dim(0) == scores.dim(1), "there are {} labels for {} scores", labels.dim(0).to_string(),
         scores.dim(1).to_string());
  return {gather(labels, squeeze(arg_max(scores, 1), 1), 0),
          cast(transform_scores(scores, node.text("post_transform", "NONE")), DType::kFloat32)};
}

}  // namespace cameo::onnx

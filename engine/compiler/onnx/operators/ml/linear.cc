#include "engine/compiler/onnx/operators/ml/common.h"
#include "ops/ml/coupling.h"
#include "ops/ml/distances.h"

namespace cameo::onnx {
namespace {

// Reads a flat list of floats as `count` rows.
Expr float_rows(const Operation& node, std::string_view name, int64_t count) {
  const int64_t size = std::ssize(node.reals(name));
  expect(count > 0 && size % count == 0, "the {} entries of '{}' do not make {} rows", size, name, count);
  return reshape(float_list(node, name), {count, size / count});
}

Expr dot_rows(Expr a, Expr b) { return matmul(a, swap_axes(b, 0, 1)); }

Expr linear_scores(const Operation& node, int64_t count, std::string_view intercepts) {
  const Expr scores = dot_rows(feature_rows(node), float_rows(node, "coefficients", count));
  return node.reals(intercepts).empty() ? scores : scores + float_list(node, intercepts);
}

Expr linear_regressor(const Operation& node) {
  return transform_scores(linear_scores(node, node.positive("targets", 1), "intercepts"),
                          node.text("post_transform", "NONE"));
}

Exprs linear_classifier(const Operation& node) {
  const int64_t count =
      node.reals("intercepts").empty() ? class_labels(node).size() : std::ssize(node.reals("intercepts"));
  const Expr scores = linear_scores(node, count, "intercepts");
  return classify(node, count == 1 && class_labels(node).size() == 2 ? both_margins(scores) : scores);
}

// Computes the SVM's kernel function for every pair of a row and a support vector.
Expr kernel_values(const Operation& node, std::string_view kernel, Expr x, Expr vectors) {
  const std::vector<float>& parameters = node.reals("kernel_params");
  expect(parameters.size() == 3, "the attribute 'kernel_params' must hold gamma, coef0 and the degree");
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (kernel == "POLY") return binary(BinaryFn::kPow, dot_rows(x, vectors) * gamma + offset, degree);
  if (kernel == "SIGMOID") return tanh(dot_rows(x, vectors) * gamma + offset);

  // Inputs other than float32 are compared with the vectors in float64, since float32 could lose all of a small
  // difference.
  const DType dtype = node[0].dtype() == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64;
  const Expr distances = emit(SquaredDistances{}, {feature_rows(node, dtype), cast(swap_axes(vectors, 0, 1), dtype)});
  return exp(cast(distances, x.dtype()) * -gamma);
}

// Returns the weighted sum of the kernel function for each row of `weights`, which has an entry for each support
// vector.
Expr weighted_kernels(const Operation& node, Expr weights) {
  const Expr x = feature_rows(node), vectors = float_rows(node, "support_vectors", node.fixed(weights.dim(1)));
  const std::string_view kernel = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  // Linear kernels add up to one plane. Their terms mostly cancel, so this is also far more accurate.
  if (kernel == "LINEAR") {
    return dot_rows(x, cast(matmul(cast(weights, DType::kFloat64), cast(vectors, DType::kFloat64)), x.dtype()));
  }
  return dot_rows(kernel_values(node, kernel, x, vectors), weights);
}

Expr svm_regressor(const Operation& node) {
  const int64_t vectors = node.integer("n_supports", 0);
  Expr y = vectors == 0 ? linear_scores(node, 1, "rho")
                        : weighted_kernels(node, reshape(float_list(node, "coefficients"), {1, vectors})) +
                              float_list(node, "rho");
  if (node.flag("one_class")) y = select(less(0, y), y.scalar(1), -1);
  return transform_scores(y, node.text("post_transform", "NONE"));
}

// A one-vs-one classifier holds a contest for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct OneVsOne {
  OneVsOne(const Operation& node, const std::vector<int64_t>& vectors_per_class) {
    const int64_t classes = std::ssize(vectors_per_class), pairs = classes * (classes - 1) / 2;
    const std::vector<float>& coefficients = node.reals("coefficients");
    std::vector<int64_t> starts{0};
    for (const int64_t count : vectors_per_class) {
      expect(count >= 0 && count <= std::ssize(coefficients), "a class cannot have {} support vectors", count);
      starts.push_back(starts.back() + count);
    }
    const int64_t vectors = starts.back();
    expect(std::ssize(coefficients) == (classes - 1) * vectors && std::ssize(node.reals("rho")) == pairs,
           "'coefficients' and 'rho' do not fit {} classes with {} support vectors", classes, vectors);

    weights = Tensor::zeros(DType::kFloat32, {pairs, vectors});
    firsts = Tensor::zeros(DType::kFloat32, {pairs, classes});
    seconds = Tensor::zeros(DType::kFloat32, {pairs, classes});
    for (int64_t first = 0, pair = 0; first < classes; ++first) {
      for (int64_t second = first + 1; second < classes; ++second, ++pair) {
        // A vector has a coefficient for each class but its own.
        for (const auto& [own, row] : {std::pair(first, second - 1), std::pair(second, first)}) {
          for (int64_t v = starts[own]; v < starts[own + 1]; ++v) {
            weights.values<float>()[pair * vectors + v] = coefficients[row * vectors + v];
          }
        }
        firsts.values<float>()[pair * classes + first] = 1;
        seconds.values<float>()[pair * classes + second] = 1;
      }
    }
  }

  Tensor weights;  // Holds the weight of each support vector in each contest.
  Tensor firsts;   // Each row is one-hot, and marks the class that a positive margin favours.
  Tensor seconds;
};

Exprs svm_classifier(const Operation& node) {
  const std::vector<int64_t>& vectors_per_class = node.integers("vectors_per_class");
  if (vectors_per_class.empty()) return classify(node, linear_scores(node, class_labels(node).size(), "rho"));

  Builder& builder = node.builder();
  const OneVsOne contests(node, vectors_per_class);
  const Expr margins = weighted_kernels(node, builder.constant(contests.weights)) + float_list(node, "rho");
  const Expr won = cast(less(0, margins), DType::kFloat32);
  const Expr votes =
      matmul(won, builder.constant(contests.firsts)) + matmul(1 - won, builder.constant(contests.seconds));

  const int64_t classes = std::ssize(vectors_per_class);
  Expr scores = classes == 2 ? both_margins(margins) : margins;
  if (!node.reals("prob_a").empty()) {
    constexpr double kLeast = 1e-7;
    const Expr chance = sigmoid(-(margins * float_list(node, "prob_a") + float_list(node, "prob_b")));
    scores = emit(CouplePairs{classes}, {reshape(minimum(maximum(chance, kLeast), 1 - kLeast), margins.shape())});
  }
  return {classify(node, votes)[0], transform_scores(scores, node.text("post_transform", "NONE"))};
}

constexpr Operator kOperators[] = {
    {"LinearClassifier", linear_classifier,
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"LinearRegressor", linear_regressor, "coefficients intercepts post_transform targets"},
    {"SVMClassifier", svm_classifier,
     "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a prob_b rho "
     "support_vectors vectors_per_class"},
    {"SVMRegressor", svm_regressor,
     "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors"},
};

}  // namespace

Family linear_model_operators() { return {"Linear models and SVMs", "ai.onnx.ml", kOperators}; }

}  // namespace cameo::onnx

#include "engine/compiler/onnx/operators/layers/normalization.h"

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/contraction.h"

namespace cameo::onnx {
namespace {

struct Moments {
  Moments(Expr x, const std::vector<int>& axes, bool centered = true)
      : mean(reduce(ReduceFn::kMean, x, axes)),
        deviation(centered ? x - mean : x),
        variance(reduce(ReduceFn::kMean, deviation * deviation, axes)) {}

  Expr mean;
  Expr deviation;
  Expr variance;
};

double epsilon_of(const Operation& node) { return node.real("epsilon", 1e-5f); }

// Statistics are never taken in less than float32, whatever "stash_type" allows.
Expr stashed(const Operation& node, Expr x) {
  return node.dtype("stash_type", DType::kFloat32) == DType::kFloat64 ? cast(x, DType::kFloat64) : widened(x);
}

Exprs layer_norm(const Operation& node) {
  const Expr x = stashed(node, node[0]);
  const int axis = node.axis(x.rank(), -1);
  const bool centered = node.op() == "LayerNormalization";
  const Expr y = normalize(x, axis, node[1], node.optional(2), centered, epsilon_of(node));
  if (node.output_count() == 1) return {y};
  const Moments moments(x, axes_from(axis, x.rank()), centered);
  const DType stash = node.dtype("stash_type", DType::kFloat32);
  const Expr inverse_deviation = cast(1 / sqrt(moments.variance + epsilon_of(node)), stash);
  return centered ? Exprs{y, cast(moments.mean, stash), inverse_deviation} : Exprs{y, inverse_deviation};
}

// Returns an input with one value for each channel of `x`, ready to broadcast over it.
Expr channel_input(const Operation& node, int index, Expr x) {
  return per_channel(cast(node[index], x.dtype()), x.rank());
}

Exprs batch_norm(const Operation& node) {
  const Expr x = widened(node.of_rank_at_least(0, 1));
  const Expr scale = channel_input(node, 1, x), bias = channel_input(node, 2, x);
  const Expr mean = channel_input(node, 3, x), variance = channel_input(node, 4, x);
  if (!(node.opset() >= 14 ? node.flag("training_mode") : node.wants(1) && !node.flag("is_test"))) {
    const Expr factor = scale / sqrt(variance + epsilon_of(node));
    return {cast(x * factor + (bias - mean * factor), node[0].dtype())};
  }
  std::vector<int> axes = axes_from(1 + node[3].rank(), x.rank());
  axes.insert(axes.begin(), 0);
  const Moments batch(x, axes);
  const double momentum = node.real("momentum", 0.9f);
  const auto statistic = [&](Expr value) { return cast(reshape(value, node[3].shape()), node[3].dtype()); };
  return {cast(batch.deviation / sqrt(batch.variance + epsilon_of(node)) * scale + bias, node[0].dtype()),
          statistic(mean * momentum + batch.mean * (1 - momentum)),
          statistic(variance * momentum + batch.variance * (1 - momentum)), statistic(batch.mean),
          statistic(batch.variance)};
}

Expr instance_norm(const Operation& node) {
  const Expr x = widened(node.of_rank_at_least(0, 2));
  const Moments moments(x, axes_from(2, x.rank()));
  const Expr factor = channel_input(node, 1, x) / sqrt(moments.variance + epsilon_of(node));
  return cast(moments.deviation * factor + channel_input(node, 2, x), node[0].dtype());
}

Expr group_norm(const Operation& node) {
  const int64_t groups = node.positive("num_groups");
  const Shape channels{groups, floor_div(node.of_rank_at_least(0, 2).dim(1), groups)};
  const Expr x = split_axis(stashed(node, node[0]), 1, channels);
  // Opset 18 has a scale and a bias for each group. From opset 21 on, there is one for each channel.
  const auto parameter = [&](int index) {
    return per_channel(reshape(cast(node[index], x.dtype()), node.opset() < 21 ? Shape{groups} : channels), x.rank());
  };
  const Moments moments(x, axes_from(2, x.rank()));
  const Expr y = moments.deviation * (parameter(1) / sqrt(moments.variance + epsilon_of(node))) + parameter(2);
  return cast(reshape(y, node[0].shape()), node[0].dtype());
}

Expr mean_variance_norm(const Operation& node) {
  const Expr x = widened(node[0]);
  const std::vector<int> axes =
      checked_axes(node.has("axes") ? node.integers("axes") : std::vector<int64_t>{0, 2, 3}, x.rank());
  const Moments moments(x, axes.empty() ? axes_from(0, x.rank()) : axes);
  return cast(moments.deviation / (sqrt(moments.variance) + node.real("epsilon", 1e-9f)), node[0].dtype());
}

Expr lp_norm(const Operation& node) {
  const Expr x = widened(node[0]);
  const int axis = node.axis(x.rank(), -1);
  const int64_t p = node.integer("p", 2);
  expect(p == 1 || p == 2, "the attribute 'p' must be 1 or 2");
  const Expr norm = p == 1 ? reduce(ReduceFn::kSum, abs(x), {axis}) : sqrt(reduce(ReduceFn::kSum, x * x, {axis}));
  return cast(select(equal(norm, 0), 0, x / norm), node[0].dtype());
}

// The window slides over the channels, so for the pool they are the spatial axis.
Expr local_response_norm(const Operation& node) {
  const Expr x = widened(node.of_rank_at_least(0, 2));
  const int64_t size = node.positive("size");
  const Pool pool{PoolFn::kPaddedMean, {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}}};
  const Expr mean = reshape(emit(pool, {merge_axes(x * x, 2, x.rank())}), x.shape());
  const Expr base = mean * node.real("alpha", 1e-4f) + node.real("bias", 1);
  return cast(x / binary(BinaryFn::kPow, base, node.real("beta", 0.75)), node[0].dtype());
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_norm, "epsilon is_test momentum spatial training_mode"},
    {"GroupNormalization", group_norm, "epsilon num_groups stash_type"},
    {"InstanceNormalization", instance_norm, "epsilon"},
    {"LRN", local_response_norm, "alpha beta bias size"},
    {"LayerNormalization", layer_norm, "axis epsilon stash_type"},
    {"LpNormalization", lp_norm, "axis p"},
    {"MeanVarianceNormalization", mean_variance_norm, "axes epsilon"},
    {"RMSNormalization", layer_norm, "axis epsilon stash_type"},
    // This operator is ONNX Runtime's own, but files put it in the default domain.
    {"SimplifiedLayerNormalization", layer_norm, "axis epsilon stash_type"},
};

}  // namespace

Expr normalize(Expr x, int axis, Expr scale, Expr bias, bool centered, double epsilon) {
  const DType dtype = scale.dtype();
  x = widened(x);
  scale = cast(scale, x.dtype());
  bias = bias ? cast(bias, x.dtype()) : x.scalar(0);
  const Shape row = sub_shape(x.shape(), axis);
  const auto over_rows = [&](Expr gain, Expr shift) {
    const auto flat = [&](Expr values) { return reshape(broadcast(values, row), {product(row)}); };
    return reshape(emit(Norm{centered, epsilon}, {merge_axes(x, axis, x.rank()), flat(gain), flat(shift)}), x.shape());
  };
  if (scale.rank() <= std::ssize(row) && bias.rank() <= std::ssize(row)) return cast(over_rows(scale, bias), dtype);
  return cast(over_rows(x.scalar(1), x.scalar(0)) * scale + bias, dtype);
}

Family normalization_operators() { return {"Normalization", "", kOperators}; }

}  // namespace cameo::onnx

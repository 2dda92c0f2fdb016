#include "tests/engine/networks.h"

#include <cmath>
#include <numbers>

namespace cameo::tests {
namespace {

Expr self_attention(Builder& builder, Random& random, Expr x) {
  constexpr int64_t kHeads = 4;
  const auto heads = [&] {
    const Expr projected = dense_layer(builder, random, x, kHidden);
    return swap_axes(reshape(projected, {x.dim(0), x.dim(1), kHeads, kHidden / kHeads}), 1, 2);
  };
  const Expr q = heads(), k = heads(), v = heads();
  const Expr weights = emit(Softmax{3}, {matmul(q, swap_axes(k, 2, 3)) / std::sqrt(12.0)});
  return dense_layer(builder, random, reshape(swap_axes(matmul(weights, v), 1, 2), x.shape()), kHidden);
}

}  // namespace

Expr dense_layer(Builder& builder, Random& random, Expr x, int64_t columns) {
  const int64_t depth = *x.dim(-1).constant();
  const Expr product = matmul(x, builder.constant(random.floats({depth, columns}, 1 / std::sqrt(depth))));
  return product + builder.constant(random.floats({columns}));
}

Expr layer_norm(Builder& builder, Random& random, Expr x) {
  const Expr deviation = x - reduce(ReduceFn::kMean, x, {-1});
  const Expr variance = reduce(ReduceFn::kMean, binary(BinaryFn::kPow, deviation, 2), {-1});
  const Expr scaled = deviation / sqrt(variance + 1e-5) * builder.constant(random.floats({*x.dim(-1).constant()}));
  return scaled + builder.constant(random.floats({*x.dim(-1).constant()}));
}

Expr conv_layer(Builder& builder, Random& random, Expr x, int64_t channels, const Conv& conv) {
  Sizes shape{channels, *x.dim(1).constant() / conv.groups};
  shape.insert(shape.end(), conv.window.kernel.begin(), conv.window.kernel.end());
  const Expr weights = builder.constant(random.floats(shape, 1 / std::sqrt(element_count(Ints(shape).subspan(1)))));
  const Expr sums = emit(conv, {channels_last(x), weights});
  return channels_first(sums + builder.constant(random.floats({channels})));
}

Expr encoder(Builder& builder, const Exprs& inputs) {
  Random random(1);
  Expr x = inputs[0];
  for (int layer = 0; layer < 2; ++layer) {
    x = x + self_attention(builder, random, layer_norm(builder, random, x));
    const Expr wide = dense_layer(builder, random, layer_norm(builder, random, x), 4 * kHidden);
    x = x + dense_layer(builder, random, wide * (erf(wide / std::numbers::sqrt2) + 1) * 0.5, kHidden);
  }
  return x;
}

Type encoder_input() { return {DType::kFloat32, {any_size(), any_size(), kHidden}}; }

Expr image_classifier(Builder& builder, const Exprs& inputs) {
  Random random(2);
  const auto conv = [&](Expr x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1) {
    return conv_layer(builder, random, x, channels, {square_window(kernel, stride), groups});
  };
  const Expr stem = maximum(conv(inputs[0], 32, 3, 2), 0);
  const Expr block = maximum(conv(stem, 32, 3) + stem, 0);
  const Expr wide = conv(block, 40, 1);
  const Expr filtered = minimum(maximum(conv(wide * sigmoid(wide), 40, 3, 1, 40), 0), 6);
  const Expr pooled = channels_first(emit(Pool{PoolFn::kMax, square_window(3)}, {channels_last(block)}));
  const Expr features = reduce(ReduceFn::kMean, conv(concat({filtered, pooled}, 1), 24, 3, 2), {2, 3});
  return dense_layer(builder, random, reshape(features, {features.dim(0), 24}), 10);
}

Type classifier_input() { return {DType::kFloat32, {any_size(), 3, any_size(), any_size()}}; }

}  // namespace cameo::tests

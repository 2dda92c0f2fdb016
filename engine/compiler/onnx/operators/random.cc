#include "ops/primitives/random.h"

#include <bit>

#include "engine/compiler/onnx/operators/layers/activation.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/cumulate.h"

namespace cameo::onnx {
namespace {

// Most seeds are stored as floats, and most of those are whole.
std::optional<uint32_t> seed_of(const Operation& node) {
  if (!node.has("seed")) return std::nullopt;
  const double seed = node.real("seed");
  if (seed >= 0 && seed <= UINT32_MAX && seed == static_cast<uint32_t>(seed)) return static_cast<uint32_t>(seed);
  return std::bit_cast<uint32_t>(static_cast<float>(seed));
}

Expr draw(const Operation& node, Distribution distribution, const Shape& shape) {
  const std::optional<uint32_t> seed = seed_of(node);
  return node.builder().emit(Random{distribution, shape, seed}, seed ? Exprs{node.trip()} : Exprs{})[0];
}

template <Distribution kDistribution>
Expr numbers(const Operation& node) {
  const bool like = node.op().ends_with("Like");
  const Shape shape = like ? node[0].shape() : to_shape(node.integers("shape"));
  for (const Dim& size : shape) expect(size.highest() >= 0, "the shape must not have a negative size");
  const bool normal = kDistribution == Distribution::kNormal;
  const double offset = node.real(normal ? "mean" : "low", 0),
               scale = normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  return cast(draw(node, kDistribution, shape) * scale + offset,
              node.dtype("dtype", like ? node[0].dtype() : DType::kFloat32));
}

Expr bernoulli(const Operation& node) {
  const Expr chance = cast(node[0], DType::kFloat64);
  return cast(less(draw(node, Distribution::kUniform, chance.shape()), chance), node.dtype("dtype", node[0].dtype()));
}

// A sample's class is the number of cumulative probabilities that a uniform draw has passed.
Expr multinomial(const Operation& node) {
  const Expr logits = cast(node.of_rank(0, 2), DType::kFloat64);
  const Expr bounds = unsqueeze(emit(Cumulate{CumulateFn::kSum, 1}, {exp(log_softmax(logits, 1))}), 1);
  const Expr total = slice(bounds, 2, logits.dim(1) - 1, 1);
  const Expr draws = draw(node, Distribution::kUniform, {logits.dim(0), node.positive("sample_size", 1), 1}) * total;
  const Expr passed = cast(less_equal(bounds, draws), node.dtype("dtype", DType::kInt32));
  return squeeze(reduce(ReduceFn::kSum, passed, {2}), 2);
}

// Before opset 12 nothing in a file asked for training, so those forms drop nothing.
Exprs dropout(const Operation& node) {
  const Expr x = node[0];
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::kBool;
  if (!node.optional(2) || node.constant_integer(2) == 0) {
    return {x, broadcast(cast(x.scalar(1), mask_type), x.shape())};
  }
  const Expr draws = draw(node, Distribution::kUniform, x.shape());
  const Expr ratio = node.optional(1) ? cast(node.scalar(1), DType::kFloat64) : draws.scalar(0.5);
  const Expr kept = less_equal(ratio, draws);
  return {cast(select(kept, cast(x, DType::kFloat64) / (1 - ratio), 0), x.dtype()), kept};
}

constexpr Operator kOperators[] = {
    {"Bernoulli", bernoulli, "dtype seed"},
    {"Dropout", dropout, "is_test ratio seed"},
    {"Multinomial", multinomial, "dtype sample_size seed"},
    {"RandomNormal", numbers<Distribution::kNormal>, "dtype mean scale seed shape"},
    {"RandomNormalLike", numbers<Distribution::kNormal>, "dtype mean scale seed"},
    {"RandomUniform", numbers<Distribution::kUniform>, "dtype high low seed shape"},
    {"RandomUniformLike", numbers<Distribution::kUniform>, "dtype high low seed"},
};

}  // namespace

Family random_operators() { return {"Random numbers", "", kOperators}; }

}  // namespace cameo::onnx

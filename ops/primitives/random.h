#pragma once

#include "ops/op.h"

namespace cameo {

enum class Distribution { kUniform, kNormal };

// Draws float64 numbers that are uniform in [0, 1) or standard normal. Without a seed, they are new each time. With
// one, they depend only on the seed and on an optional int64 input that chooses a stream. Stream 0 matches
// numpy.random.RandomState(seed).
struct Random {
  static constexpr OpInfo kInfo{"Random", OpClass::kOpaque, kImpure};
  Distribution distribution;
  Shape shape;
  std::optional<uint32_t> seed;

  auto attributes() const { return std::tie(distribution, shape, seed); }
  Types infer(const Types&, Symbols&) const { return {{DType::kFloat64, shape}}; }
  void evaluate(const Call& call) const;
};

}  // namespace cameo

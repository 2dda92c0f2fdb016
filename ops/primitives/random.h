#pragma once

#include "ops/op.h"

namespace cameo {

enum class Distribution { kUniform, kNormal };

// float64 numbers, uniform in [0, 1) or standard normal. With a seed, they are those of numpy.random.RandomState(seed),
// and the same each time that the op runs; without one, they are new each time.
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

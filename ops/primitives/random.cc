#include "ops/primitives/random.h"

#include <cmath>
#include <random>

namespace cameo {
namespace {

// The C++ standard fixes the generator's bits but not its distributions, so the distributions are written out here.
double uniform(std::mt19937& generator) {
  checkpoint(10);
  const uint64_t high = generator() >> 5, low = generator() >> 6;
  return static_cast<double>(high << 26 | low) * 0x1p-53;
}

// This is Marsaglia's polar method.
std::pair<double, double> two_normals(std::mt19937& generator) {
  while (true) {
    const double x = 2 * uniform(generator) - 1, y = 2 * uniform(generator) - 1, radius = x * x + y * y;
    if (radius >= 1 || radius == 0) continue;
    const double scale = std::sqrt(-2 * std::log(radius) / radius);
    return {y * scale, x * scale};
  }
}

}  // namespace

void Random::evaluate(const Call& call) const {
  std::mt19937 generator(seed ? *seed : std::random_device()());
  if (const uint64_t stream = seed && !call.in.empty() ? *call.in[0].as<int64_t>() : 0; stream != 0) {
    std::seed_seq words{*seed, static_cast<uint32_t>(stream), static_cast<uint32_t>(stream >> 32)};
    generator.seed(words);
  }
  const std::span out(call.out[0].as<double>(), call.out[0].size());
  if (distribution == Distribution::kUniform) {
    for (double& value : out) value = uniform(generator);
    return;
  }
  for (size_t i = 0; i < out.size(); i += 2) {
    const auto [first, second] = two_normals(generator);
    out[i] = first;
    if (i + 1 < out.size()) out[i + 1] = second;
  }
}

}  // namespace cameo

#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "tasks/decoding/settings.h"

namespace cameo::tasks {

struct Choice {
  int32_t id;
  float score;
};

// Returns the `count` highest scores, best first. Of equal scores, the lower id comes first.
std::vector<Choice> best_of(std::span<const float> scores, size_t count);

// Returns what must be taken from each logit to make it a log-probability.
float log_normalizer(std::span<const float> logits);

// Chooses the tokens of one reply, in transformers' order: penalties and bans, temperature, top-k, top-p, min-p.
class Sampler {
 public:
  Sampler(const Settings& settings, uint64_t seed, uint32_t reply);

  // Applies the penalties and bans. The reply is the last `made` of `tokens`, and may have `most` tokens.
  void adjust(std::span<float> logits, std::span<const int32_t> tokens, int64_t made, int64_t most) const;

  // Returns -1 if every token is banned. Each call takes at most one random number.
  int32_t choose(std::span<const float> logits);

  // Returns whether the `count` highest logits always lead to the same choice as all of them would.
  bool needs_only_best(int64_t count) const;

 private:
  bool has_penalties() const;
  void penalize_repeats(std::span<float> logits, std::span<const int32_t> tokens, int64_t made) const;
  std::vector<Choice> weigh(std::span<const float> logits, float highest) const;

  const Settings& settings_;
  std::mt19937_64 random_;
};

}  // namespace cameo::tasks

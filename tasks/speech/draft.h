#pragma once

#include <cstdint>
#include <span>

#include "tasks/decoding/sampler.h"
#include "tasks/speech/vocabulary.h"

namespace cameo::tasks {

// A Draft is one try at the text of a window. It chooses each token from its logits, by Whisper's rules.
class Draft {
 public:
  Draft(const Vocabulary& vocabulary, bool has_times, double temperature, uint64_t seed);
  Draft(const Draft&) = delete;

  // The logits must reach at least to the first time, and are overwritten.
  void advance(std::span<float> logits);

  bool has_ended() const { return has_ended_; }
  const TokenIds& tokens() const { return tokens_; }  // These leave out the end.
  double temperature() const { return settings_.temperature; }
  double mean_logprob() const { return total_logprob_ / static_cast<double>(tokens_.size() + has_ended_); }

  // Text that repeats itself compresses far better than speech does.
  double compression_ratio() const;

 private:
  void keep_times_in_order(std::span<float> logits) const;

  const Vocabulary& vocabulary_;
  const bool has_times_;
  Settings settings_;
  Sampler sampler_;
  TokenIds tokens_;
  bool has_ended_ = false;
  double total_logprob_ = 0;
};

}  // namespace cameo::tasks

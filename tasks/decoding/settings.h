#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tasks/support/json_view.h"

namespace cameo::tasks {

using TokenIds = std::vector<int32_t>;

// Reads one id or a list of them.
TokenIds read_token_ids(JsonView ids);

// Says how to choose tokens and when to stop. A model's files give the defaults, and a request changes them. Both may
// use transformers' names or OpenAI's.
struct Settings {
  void read_defaults(JsonView json);
  void read_request(JsonView json);

  // Throws if the model or the request has asked for something that cameo lacks.
  void check_supported() const;

  bool is_greedy() const { return !samples || temperature == 0; }

  bool samples = false;
  double temperature = 1;
  int64_t top_k = 0;  // 0 means no limit.
  double top_p = 1;
  double min_p = 0;
  std::optional<int64_t> seed;

  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  int64_t no_repeat_ngram_size = 0;
  std::map<int32_t, float> logit_bias;
  TokenIds suppressed;
  TokenIds suppressed_at_first;
  TokenIds forced_first;
  TokenIds forced_last;

  // The lengths count a decoder's prompt too.
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> max_length;
  int64_t min_tokens = 0;
  int64_t min_length = 0;
  TokenIds end_tokens;
  bool ignores_end = false;
  std::vector<std::string> stop_strings;

  int64_t replies = 1;              // This is for each prompt.
  std::optional<int64_t> logprobs;  // This many of the likeliest tokens are listed with each token's score.
  int64_t most_guessed = 7;         // A step checks at most this many tokens that were guessed from the text so far.
  bool is_streamed = false;

 private:
  void read(JsonView json);
  void read_limits(JsonView json);

  std::set<std::string_view> unsupported_;
};

}  // namespace cameo::tasks

#pragma once

#include <optional>
#include <span>

#include "tasks/decoding/sampler.h"
#include "tasks/generation/reply_text.h"
#include "tasks/generation/request.h"
#include "tasks/grammar/constraint.h"

namespace cameo::tasks {

// Makes one reply from logits, a token at a time. It does not know how they are computed, so nothing about batches,
// caches or guesses can change it.
class Reply {
 public:
  // `automaton` is null unless the request has a grammar.
  Reply(const Generator& generator, const GenerationRequest& request, size_t index, uint64_t seed,
        Automaton* automaton);

  // This is the decoder's text so far: its prompt, and then the reply.
  const TokenIds& tokens() const { return tokens_; }
  int64_t tokens_made() const { return made_; }
  int64_t tokens_left() const { return most_ - made_; }
  bool is_finished() const { return is_finished_; }

  // Returns whether the `count` highest logits of each position are all that it needs.
  bool needs_only_best(int64_t count) const {
    return !constraint_ && !request_.settings.logprobs && sampler_.needs_only_best(count);
  }

  // Chooses the next token, and adds what comes of it to `part`.
  void advance(std::span<const float> logits, Completion& part);

 private:
  int32_t choose(std::span<const float> logits);
  std::string_view bytes_of(int32_t id) const;
  TokenScores scores_of(int32_t id, std::span<const float> logits) const;

  const Generator& generator_;
  const GenerationRequest& request_;
  TokenIds tokens_;
  int64_t made_ = 0;
  const int64_t most_;
  bool is_at_start_;  // No bytes have come yet, and the reply does not continue its prompt's text.
  bool is_finished_ = false;
  Sampler sampler_;
  std::optional<Constraint> constraint_;
  ReplyText text_;
};

}  // namespace cameo::tasks

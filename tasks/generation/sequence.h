#pragma once

#include <cstdint>

#include "tasks/decoding/language_model.h"
#include "tasks/generation/guesser.h"
#include "tasks/generation/reply.h"

namespace cameo::tasks {

// Computes the logits that one reply needs. It chooses the tokens of each run, and holds the KV cache between runs.
class Sequence : public Decoding {
 public:
  Sequence(const Generator& generator, const GenerationRequest& request, size_t index, uint64_t seed,
           Automaton* automaton);

  const Reply& reply() const { return reply_; }
  bool is_finished() const override { return reply_.is_finished(); }
  bool has_made_tokens() const override { return reply_.tokens_made() > 0; }
  bool is_first_for_its_prompt() const override { return index_ % request_.settings.replies == 0; }

  void resume(LanguageModel& model, size_t tenant) override;
  const Model& next_graph() const override;
  int64_t next_run_size() const override;
  void prepare(Request& run, bool may_guess) override;

  // The part has no tokens until the prompt has been read.
  Completion read(const Request& run) override;

  // Gives its KV cache to the prefix cache.
  void set_aside() override;

  // Forgets its KV cache and becomes frugal. If it was frugal already, this returns false, and a later try is again
  // fast first.
  bool start_afresh() override;

 private:
  bool needs_encoder() const { return generator_.encoder && !encoded_; }
  const TokenIds& prompt() const { return request_.prompts[index_ / request_.settings.replies]; }
  int64_t pending() const { return std::ssize(reply_.tokens()) - cached_; }
  bool is_reusable() const { return model_ && model_->takes_chunks; }
  void share_prefix() const;

  const Generator& generator_;
  const GenerationRequest& request_;
  const size_t index_;
  Reply reply_;
  Guesser guesser_;

  LanguageModel* model_ = nullptr;
  size_t tenant_ = 0;
  Tensor encoded_;
  DecoderCache cache_;
  int64_t cached_ = 0;  // The state holds this many tokens.
  int64_t reused_ = 0;  // This many of them came from the prefix cache.
  TokenIds guesses_;    // These follow the known tokens in the current run.

  // A frugal sequence needs no more memory than a new one would. It takes no prefix, whose memory may be far larger
  // than it needs, and makes no guesses. It computes its own tokens again one at a time, since a chunk of them takes
  // more.
  bool is_frugal_ = false;
};

}  // namespace cameo::tasks

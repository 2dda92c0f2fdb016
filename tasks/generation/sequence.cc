#include "tasks/generation/sequence.h"

namespace cameo::tasks {

Sequence::Sequence(const Generator& generator, const GenerationRequest& request, size_t index, uint64_t seed,
                   Automaton* automaton)
    : generator_(generator), request_(request), index_(index), reply_(generator, request, index, seed, automaton) {}

void Sequence::resume(LanguageModel& model, size_t tenant) {
  model_ = &model;
  tenant_ = tenant;
  if (cached_ > 0 || !is_reusable() || is_frugal_) return;
  // The last token must run in any case, for its logits.
  cache_.state = model.prefixes.find(tenant, std::span(reply_.tokens()).first(pending() - 1));
  reused_ = cached_ = *cache_.state.length();
}

const Model& Sequence::next_graph() const {
  return needs_encoder() ? *model_->encoder : generator_.decoder.next_graph(*model_, cache_);
}

int64_t Sequence::next_run_size() const {
  if (needs_encoder()) return std::ssize(prompt());
  const int64_t of_prompt = pending() - reply_.tokens_made();
  if (is_reusable()) return std::clamp<int64_t>(is_frugal_ ? of_prompt : pending(), 1, kChunk);
  if (!generator_.decoder.has_cache()) return pending();
  // A reply that was set aside repeats the very runs that it had, so that it gets the same logits.
  return cached_ == 0 ? of_prompt : 1;
}

void Sequence::prepare(Request& run, bool may_guess) {
  if (needs_encoder()) {
    run.inputs = generator_.encoder->inputs.make({prompt()});
    run.wanted = {generator_.encoder->states.name};
    return;
  }
  // Only a state that can be truncated can take a wrong guess back.
  may_guess =
      may_guess && !is_frugal_ && is_reusable() && reply_.tokens_made() > 0 && pending() == 1 && cache_.state.length();
  const std::span<const int32_t> guesses = guesser_.guess(
      reply_.tokens(), may_guess ? std::min(request_.settings.most_guessed, reply_.tokens_left() - 1) : 0);
  guesses_.assign(guesses.begin(), guesses.end());

  TokenIds tokens(reply_.tokens().begin() + cached_, reply_.tokens().begin() + cached_ + next_run_size());
  tokens.insert(tokens.end(), guesses.begin(), guesses.end());
  generator_.decoder.prepare({tokens, cached_, std::ssize(guesses) + 1, encoded_}, cache_, run);
  run.best_logits_only = reply_.needs_only_best(Request::kBestLogits);
}

Completion Sequence::read(const Request& run) {
  Completion part{.index = index_};
  if (needs_encoder()) {
    encoded_ = generator_.encoder->states.in(run.outputs, {1, std::ssize(prompt()), -1});
    return part;
  }
  const int64_t guessed = std::ssize(guesses_);
  const Tensor logits = generator_.decoder.read(run, guessed + 1, cache_);
  const bool has_read_all = next_run_size() == pending();
  if (generator_.decoder.has_cache()) cached_ += next_run_size();
  if (!has_read_all) return part;

  if (reply_.tokens_made() == 0 && is_first_for_its_prompt()) {
    part.usage = {.prompt_tokens = std::ssize(prompt()), .cached_tokens = reused_};
    share_prefix();
  }
  // Each token is chosen as it would be without any guess. A guess only provides the logits that follow it.
  const int64_t width = logits.shape().back();
  int64_t right = 0;
  for (;; ++right) {
    reply_.advance(logits.values<float>().subspan(right * width, width), part);
    if (reply_.is_finished() || right == guessed || reply_.tokens().back() != guesses_[right]) break;
  }
  if (guessed > 0) {
    guesser_.learn(guessed, right);
    cache_.state.truncate(cached_ += right);
  }
  if (reply_.is_finished()) set_aside();
  return part;
}

void Sequence::share_prefix() const {
  if (is_reusable()) model_->prefixes.add(tenant_, std::span(reply_.tokens()).first(cached_), cache_.state);
}

void Sequence::set_aside() {
  share_prefix();
  cache_ = {};
  encoded_ = {};
  cached_ = 0;
}

bool Sequence::start_afresh() {
  set_aside();
  reused_ = 0;
  is_frugal_ = !is_frugal_;
  return is_frugal_;
}

}  // namespace cameo::tasks

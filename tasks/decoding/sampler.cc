#include "tasks/decoding/sampler.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

constexpr float kBanned = -INFINITY;

bool is_better(const Choice& a, const Choice& b) { return a.score > b.score || (a.score == b.score && a.id < b.id); }

double total_of(std::span<const Choice> choices) {
  double total = 0;
  for (const Choice& choice : choices) total += choice.score;
  return total;
}

float& logit_of(std::span<float> logits, int32_t id) {
  if (id >= std::ssize(logits)) reject("the token id {} is past the model's {} tokens", id, logits.size());
  return logits[id];
}

void ban(std::span<float> logits, std::span<const int32_t> ids) {
  for (const int32_t id : ids) logit_of(logits, id) = kBanned;
}

void force(std::span<float> logits, std::span<const int32_t> ids) {
  if (!ids.empty()) std::ranges::fill(logits, kBanned);
  for (const int32_t id : ids) logit_of(logits, id) = 0;
}

void ban_repeated_ngrams(std::span<float> logits, std::span<const int32_t> tokens, size_t size) {
  for (size_t start = 0; size > 0 && start + size <= tokens.size(); ++start) {
    const std::span<const int32_t> ngram = tokens.subspan(start, size);
    if (std::ranges::equal(ngram.first(size - 1), tokens.last(size - 1))) ban(logits, ngram.last(1));
  }
}

// Keeps the fewest of the likeliest choices that have this share of the weight.
void keep_nucleus(std::vector<Choice>& choices, double share) {
  const double total = total_of(choices);
  // The choices below this weight cannot make up the rest together, so they need no sorting.
  const double negligible = std::min((1 - share) * total / choices.size(), 1.0);
  std::erase_if(choices, [&](const Choice& choice) { return choice.score < negligible; });
  std::ranges::sort(choices, is_better);
  size_t kept = 1;
  for (double sum = choices[0].score; kept < choices.size() && sum < share * total;) sum += choices[kept++].score;
  choices.resize(kept);
}

}  // namespace

std::vector<Choice> best_of(std::span<const float> scores, size_t count) {
  std::vector<Choice> heap;  // The worst of the best is on top.
  float bar = kBanned;
  for (int32_t id = 0; count > 0 && id < std::ssize(scores); ++id) {
    if (scores[id] <= bar) continue;
    heap.push_back({id, scores[id]});
    std::ranges::push_heap(heap, is_better);
    if (heap.size() > count) {
      std::ranges::pop_heap(heap, is_better);
      heap.pop_back();
    }
    if (heap.size() == count) bar = heap.front().score;
  }
  std::ranges::sort_heap(heap, is_better);
  return heap;
}

float log_normalizer(std::span<const float> logits) {
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  return highest + static_cast<float>(std::log(sum));
}

Sampler::Sampler(const Settings& settings, uint64_t seed, uint32_t reply) : settings_(settings) {
  std::seed_seq seeds{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), reply};
  random_.seed(seeds);
}

void Sampler::adjust(std::span<float> logits, std::span<const int32_t> tokens, int64_t made, int64_t most) const {
  for (const auto& [id, bias] : settings_.logit_bias) logit_of(logits, id) += bias;
  penalize_repeats(logits, tokens, made);
  ban_repeated_ngrams(logits, tokens, settings_.no_repeat_ngram_size);
  if (made < settings_.min_tokens || std::ssize(tokens) < settings_.min_length) ban(logits, settings_.end_tokens);
  if (tokens.size() == 1) force(logits, settings_.forced_first);
  if (made + 1 == most) force(logits, settings_.forced_last);
  ban(logits, settings_.suppressed);
  if (made == 0) ban(logits, settings_.suppressed_at_first);
}

bool Sampler::has_penalties() const {
  return settings_.repetition_penalty != 1 || settings_.presence_penalty != 0 || settings_.frequency_penalty != 0;
}

bool Sampler::needs_only_best(int64_t count) const {
  if (has_penalties() || !settings_.logit_bias.empty() || settings_.no_repeat_ngram_size > 0) return false;
  const int64_t drawn_from = settings_.is_greedy() ? 1 : settings_.top_k;
  const int64_t banned =
      std::ssize(settings_.end_tokens) + std::ssize(settings_.suppressed) + std::ssize(settings_.suppressed_at_first);
  return drawn_from > 0 && drawn_from <= count - banned;
}

// transformers' penalty counts the prompt too. OpenAI's two count only the reply.
void Sampler::penalize_repeats(std::span<float> logits, std::span<const int32_t> tokens, int64_t made) const {
  if (!has_penalties()) return;
  const auto factor = static_cast<float>(settings_.repetition_penalty);
  absl::flat_hash_map<int32_t, int> times_made;
  for (int64_t i = 0; i < std::ssize(tokens); ++i) times_made[tokens[i]] += i >= std::ssize(tokens) - made;
  for (const auto& [id, times] : times_made) {
    float& logit = logit_of(logits, id);
    logit = logit < 0 ? logit * factor : logit / factor;
    if (times > 0) logit -= settings_.presence_penalty + times * settings_.frequency_penalty;
  }
}

// Returns the tokens that may be drawn, each with a weight of at most 1.
std::vector<Choice> Sampler::weigh(std::span<const float> logits, float highest) const {
  std::vector<Choice> choices = best_of(logits, settings_.top_k);
  for (int32_t id = 0; settings_.top_k == 0 && id < std::ssize(logits); ++id) choices.push_back({id, logits[id]});
  for (Choice& choice : choices) {
    choice.score = std::exp(static_cast<float>((choice.score - highest) / settings_.temperature));
  }
  if (settings_.top_p < 1) keep_nucleus(choices, settings_.top_p);
  std::erase_if(choices, [&](const Choice& choice) { return choice.score == 0 || choice.score < settings_.min_p; });
  return choices;
}

int32_t Sampler::choose(std::span<const float> logits) {
  const std::vector<Choice> best = best_of(logits, 1);
  if (best.empty()) return -1;
  if (settings_.is_greedy() || std::isinf(best[0].score)) return best[0].id;
  const std::vector<Choice> choices = weigh(logits, best[0].score);
  // The standard fixes the engine's numbers, but not what its distributions make of them.
  double left = static_cast<double>(random_() >> 11) * 0x1p-53 * total_of(choices);
  for (const Choice& choice : choices) {
    left -= choice.score;
    if (left < 0) return choice.id;
  }
  return choices.back().id;
}

}  // namespace cameo::tasks

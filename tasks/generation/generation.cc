#include "tasks/generation/generation.h"

#include <algorithm>
#include <random>

namespace cameo::tasks {
namespace {

// These cover a token's id and text, or one of its scores, with their copies in a reply and in its JSON.
constexpr size_t kTokenBytes = 32;
constexpr size_t kScoreBytes = 256;

template <typename T, typename Projection>
Tensor column_of(const std::vector<Completion>& completions, Projection projection) {
  Tensor column(dtype_of<T>(), {std::ssize(completions)});
  std::ranges::transform(completions, column.values<T>().begin(), projection);
  return column;
}

}  // namespace

Generation::Generation(const Generator& generator, GenerationRequest its_request) : request(std::move(its_request)) {
  const Settings& settings = request.settings;
  const uint64_t seed = settings.seed ? *settings.seed : settings.is_greedy() ? 0 : std::random_device()();
  if (request.grammar) automaton.emplace(*request.grammar);

  is_streamed = settings.is_streamed;
  rows = std::ssize(request.prompts) * settings.replies;
  size_t most_tokens = 0;
  for (size_t index = 0; index < static_cast<size_t>(rows); ++index) {
    decodings.push_back(&sequences.emplace_back(generator, request, index, seed, automaton ? &*automaton : nullptr));
    completions.push_back({.index = index});
    most_tokens += sequences.back().reply().tokens_left();
  }
  memory = MemoryReservation(most_tokens * (kTokenBytes + kScoreBytes * (settings.logprobs.value_or(-1) + 1)));
}

std::vector<Tensor> Generation::finish() {
  return {column_of<std::string>(completions, &Completion::text),
          column_of<std::string>(completions, &Completion::finish_reason),
          column_of<int64_t>(completions, [](const Completion& reply) { return reply.usage.completion_tokens; })};
}

}  // namespace cameo::tasks

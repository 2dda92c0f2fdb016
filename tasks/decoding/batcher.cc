#include "tasks/decoding/batcher.h"

#include <algorithm>
#include <map>

#include "ops/resources/headroom.h"
#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

// A step takes this many tokens of prompts, which repay its pass over the weights many times.
constexpr int64_t kPromptTokensPerStep = 2 * Decoding::kChunk;

// Replies that can wait for each other leave this much memory free, so that the server can still take new requests.
size_t headroom() { return std::min<size_t>(memory_limit() / 16, 64 << 20); }

}  // namespace

void Batcher::Member::ask_client() {
  if (client.reason_to_stop && !error) error = client.reason_to_stop();
}

void Batcher::add(DecodingJob& generation, Client client) { members_.push_back({generation, std::move(client)}); }

// Returns the sequences that may run, oldest first.
std::vector<Batcher::Turn> Batcher::unfinished() {
  std::vector<Turn> turns;
  for (Member& member : members_) {
    for (Decoding* sequence : member.generation.decodings) {
      if (turns.size() == width_) return turns;
      if (!member.error && !sequence->is_finished()) turns.push_back({&member, sequence});
    }
  }
  return turns;
}

int64_t Batcher::plan() {
  turns_.clear();
  int64_t tokens = 0, prompt_tokens = 0;
  const Member* reading = nullptr;
  for (const auto [member, sequence] : unfinished()) {
    // Further replies to a prompt wait until the prefix cache has it.
    if (sequence->is_first_for_its_prompt()) {
      reading = model_.takes_chunks && !sequence->has_made_tokens() ? member : nullptr;
    } else if (member == reading) {
      continue;
    }
    sequence->resume(model_, member->client.tenant);
    const int64_t size = sequence->next_run_size();
    if (size > 1 && prompt_tokens > 0 && prompt_tokens + size > kPromptTokensPerStep) continue;
    tokens += size;
    if (size > 1) prompt_tokens += size;
    turns_.push_back({member, sequence});
  }
  return tokens;
}

size_t Batcher::step(const std::function<void()>& pause) {
  // Choosing a token takes little memory, and a reply that has begun must not be refused it.
  const StopScope uncounted({});
  for (Member& member : members_) member.ask_client();
  end_what_is_over();
  plan();

  std::deque<Request> runs(turns_.size());
  run(runs, pause);
  std::optional<Error> shortage;
  for (size_t i = 0; i < runs.size(); ++i) {
    Member& member = *turns_[i].member;
    if (runs[i].error && runs[i].error->code() == ErrorCode::kResourceExhausted) {
      shortage = runs[i].error;
    } else if (!member.error) {
      runs[i].error ? void(member.error = runs[i].error) : read(turns_[i], runs[i]);
    }
  }
  runs.clear();
  if (shortage) relieve(*shortage);
  end_what_is_over();
  return turns_.size();
}

void Batcher::run(std::deque<Request>& runs, const std::function<void()>& pause) {
  const HeadroomScope leaves_room(unfinished().size() > 1 ? headroom() : 0);
  std::map<const Model*, std::vector<Request*>> batches;
  for (size_t i = 0; i < runs.size(); ++i) {
    Decoding& sequence = *turns_[i].sequence;
    // In a batch, the other replies put the pass over the weights to better use than guesses would.
    runs[i].error = attempt([&] { sequence.prepare(runs[i], /*may_guess=*/runs.size() == 1); });
    if (!runs[i].error) batches[&sequence.next_graph()].push_back(&runs[i]);
  }
  const std::function<void()> pause_and_look = [&] {
    if (const HeadroomScope for_other_work(0); pause) pause();
    for (size_t i = 0; i < runs.size(); ++i) {
      turns_[i].member->ask_client();
      if (turns_[i].member->error) runs[i].cancelled = true;
    }
  };
  for (const auto& [graph, batch] : batches) graph->run(batch, pause_and_look);
}

void Batcher::read(const Turn& turn, const Request& run) {
  Member& member = *turn.member;
  Completion part;
  member.error = attempt([&] { part = turn.sequence->read(run); });
  if (member.error || part.usage.completion_tokens == 0) return;
  member.client.on_part(part);
  member.generation.completions[part.index] +=
      member.client.keeps_text ? part : Completion{part.index, part.usage, part.finish_reason};
  if (turn.sequence->is_finished()) width_ = std::min(width_ + 1, kMaxWidth);
}

void Batcher::relieve(const Error& shortage) {
  const std::vector<Turn> running = unfinished();
  if (running.empty() || (make_room_ && make_room_())) return;
  if (running.size() > 1) {
    width_ = running.size() * 3 / 4;
    for (const Turn& turn : std::span(running).subspan(width_)) turn.sequence->set_aside();
  } else if (turns_.size() == 1 && !running[0].sequence->start_afresh()) {
    running[0].member->error = shortage;
  }
}

void Batcher::end_what_is_over() {
  for (auto member = members_.begin(); member != members_.end();) {
    if (!member->error && !std::ranges::all_of(member->generation.decodings, &Decoding::is_finished)) {
      ++member;
      continue;
    }
    // A client that gave up often sends the same prompt again.
    for (Decoding* sequence : member->generation.decodings) sequence->set_aside();
    const Member ended = std::move(*member);
    member = members_.erase(member);
    ended.client.on_end(ended.error);
  }
  if (is_idle()) width_ = kMaxWidth;
}

}  // namespace cameo::tasks

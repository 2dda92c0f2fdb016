#include "server/scheduler/sequences.h"

#include <fmt/core.h>

namespace cameo::server {
namespace {

constexpr size_t kSequenceBytes = 1024;  // so that even sequences with no state cannot grow without limit

}  // namespace

void Sequences::enqueue(Job& step) {
  const SequenceStep& place = *step.inference->sequence;
  auto found = live_.find(place.id);
  if (found == live_.end()) {
    if (!place.start) throw not_live(place.id);
    found = live_.emplace(place.id, Sequence{place.id, MemoryReservation(kSequenceBytes)}).first;
  } else if (found->second.is_idle()) {
    idle_.erase(found->second.idle_entry);
  }
  step.sequence = &found->second;
  step.turn = step.sequence->steps_queued++;
}

void Sequences::bind(Job& step) const {
  Inference& inference = *step.inference;
  if (inference.sequence->start && !step.state) step.state = std::make_unique<SequenceState>();
  inference.state = step.state ? step.state.get() : step.sequence->state.get();
  if (!inference.state) inference.error = not_live(step.sequence->id);
}

Sequence* Sequences::finish(Job& step, Time now) {
  Sequence& sequence = *step.sequence;
  const SequenceStep& place = *step.inference->sequence;
  if (!step.inference->error) {
    if (place.start) std::swap(sequence.state, step.state);
    if (place.end) step.state = std::move(sequence.state);
  }
  ++sequence.steps_taken;
  if (!sequence.is_idle()) return nullptr;
  if (!sequence.state) {
    live_.erase(place.id);
    return nullptr;
  }
  sequence.idle_since = now;
  sequence.idle_entry = idle_.insert(idle_.end(), &sequence);
  return &sequence;
}

Time Sequences::expire(Time now) {
  for (; !idle_.empty(); idle_.pop_front()) {
    const Time expires = after(idle_.front()->idle_since, idle_limit_);
    if (expires > now) return expires;
    live_.erase(live_.find(idle_.front()->id));
  }
  return kNever;
}

Error Sequences::not_live(const SequenceId& id) const {
  return {ErrorCode::kInvalidInput,
          fmt::format("sequence {} never started, has ended, or was idle for over {:g} s; its first request must "
                      "specify the START flag (sequence_start)",
                      to_string(id), idle_limit_.count())};
}

}  // namespace cameo::server

#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "server/scheduler/job.h"

namespace cameo::server {

struct Sequence {
  SequenceId id;
  MemoryReservation overhead;
  std::unique_ptr<SequenceState> state;  // none before its first step succeeds, or after its last
  uint64_t steps_taken = 0;
  uint64_t steps_queued = 0;
  uint64_t last_batch = 0;
  Time idle_since;
  std::list<Sequence*>::iterator idle_entry;

  bool is_idle() const { return steps_taken == steps_queued; }
};

// The live sequences of one model. Steps take turns in the order of their arrival, and one that fails changes nothing.
class Sequences {
 public:
  explicit Sequences(Seconds idle_limit) : idle_limit_(idle_limit) {}

  bool empty() const { return live_.empty(); }
  size_t size() const { return live_.size(); }
  bool contains(const SequenceId& id) const { return live_.contains(id); }

  // Gives a step its turn. Throws if it belongs to no live sequence and starts none.
  void enqueue(Job& step);
  static bool has_turn(const Job& job) { return !job.sequence || job.turn == job.sequence->steps_taken; }

  // For a step that has its turn: hands it its state, or an error if an earlier step ended the sequence.
  void bind(Job& step) const;

  // Passes the turn on. Returns the sequence if it lives and has no step waiting.
  Sequence* finish(Job& step, Time now);

  // Forgets those that have been idle too long, and returns when the next one will have been.
  Time expire(Time now);

  // From now on an idle sequence expires at once.
  void close() { idle_limit_ = Seconds(0); }

 private:
  Error not_live(const SequenceId& id) const;

  Seconds idle_limit_;
  std::map<SequenceId, Sequence> live_;
  std::list<Sequence*> idle_;  // the longest idle first
};

}  // namespace cameo::server

#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "server/core/inference.h"

namespace cameo::server {

struct Sequence;

// An inference in the scheduler's hands.
struct Job {
  InferencePtr inference;
  Done done;
  int64_t work = 1;  // in any unit that is fixed for the model

  uint64_t level = 0;     // lower runs first
  Time expires = kNever;  // in the queue
  bool late = false;      // expired, and so waiting behind the rest of its level
  Seconds outstayed{0};   // how long it had run when it was last sent back to the queue

  Sequence* sequence = nullptr;
  uint64_t turn = 0;                     // its place among the steps of the sequence
  std::unique_ptr<SequenceState> state;  // of a first step, until it succeeds; afterwards, whatever it displaced
};

using Jobs = std::list<Job>;

}  // namespace cameo::server

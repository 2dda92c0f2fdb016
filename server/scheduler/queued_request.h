#pragma once

#include <cstdint>
#include <list>

#include "server/request/inference.h"

namespace cameo::server {

// An inference in the scheduler's hands.
struct QueuedRequest {
  InferencePtr inference;
  Done done;
  int64_t work = 1;  // in any unit that is fixed for the model

  uint64_t level = 0;       // lower runs first
  Time expires = kNever;    // in the queue
  bool late = false;        // expired, and so waiting behind the rest of its level
  Seconds outstayed{0};     // how long it had run when it was last sent back to the queue
  bool runs_alone = false;  // It has been preempted, so it may be long and must not hold up a batch.
};

using QueuedRequests = std::list<QueuedRequest>;

}  // namespace cameo::server

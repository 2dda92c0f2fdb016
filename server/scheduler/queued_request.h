#pragma once

#include <cstdint>
#include <list>

#include "server/request/inference.h"

namespace cameo::server {

// Holds an inference while the scheduler queues and runs it.
struct QueuedRequest {
  InferencePtr inference;
  Done done;
  int64_t work = 1;  // Any unit will do, as long as it is fixed for the model.

  uint64_t level = 0;          // Lower levels run first.
  Time expires = kNever;       // The request times out if it is still in the queue then.
  bool late = false;           // The request has timed out, and so waits behind the rest of its level.
  Seconds preempted_after{0};  // The request had run for this long when it was last sent back to the queue.
  bool runs_alone = false;     // The request has been preempted, so it may be long and must not hold up a batch.
};

using QueuedRequests = std::list<QueuedRequest>;

}  // namespace cameo::server

#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "cameo/model.h"

namespace cameo::python {

// Gathers the requests of several threads into batches, and has no thread of its own. A request runs at once while
// fewer than `width` runs are under way. Otherwise it waits, and the first thread whose turn comes runs all that wait.
class Batcher {
 public:
  Batcher(const Model& model, int width) : model_(model), width_(width) {}

  // Returns when the request has its outputs or its error. `should_stop` is asked only if this thread runs the batch,
  // and then cancels all of it.
  using ShouldStop = std::function<bool()>;
  void run(Request& request, const ShouldStop& should_stop);

  // A member of a batch returns only when the batch has ended, so a request that must stop promptly goes alone.
  void run_alone(Request& request, const ShouldStop& should_stop);

  // Counts the requests that have shared a run.
  int64_t batched_requests() const { return batched_requests_; }

 private:
  struct Waiter {
    Request* request;
    std::condition_variable wake;
    bool is_taken = false;
    bool is_done = false;
  };

  // The lock is released meanwhile.
  void run_batch(std::span<Request* const> requests, const ShouldStop& should_stop, std::unique_lock<std::mutex>& lock);

  const Model& model_;
  const int width_;
  std::atomic<int64_t> batched_requests_ = 0;

  std::mutex mutex_;
  std::deque<Waiter*> waiting_;
  int running_ = 0;
};

}  // namespace cameo::python

#pragma once

#include <functional>
#include <span>

#include "server/scheduler/cost_model.h"
#include "server/scheduler/queue_policy.h"
#include "server/scheduler/queued_request.h"

namespace cameo::server {

// Runs a batch of requests, as Model::run does for a list.
using RunBatch = std::function<void(std::span<Request* const>, const std::function<void()>& pause)>;

struct Batch {
  QueuedRequests requests;
  int64_t work = 0;
  Seconds estimate{0};
  Seconds patience{0};  // If others wait for the batch, it is preempted after this long.
};

// Holds the waiting requests of one model, and chooses its batches. It has no lock and no clock, because the scheduler
// supplies both.
class ModelQueue {
 public:
  static constexpr Seconds kAnyCost = Seconds::max();

  ModelQueue(RunBatch runner, QueuePolicy policy, int64_t weight_bytes)
      : runner_(std::move(runner)), policy_(std::move(policy)), cost_(weight_bytes) {}

  const RunBatch& runner() const { return runner_; }
  size_t size() const { return waiting_.size(); }
  int running() const { return running_; }
  bool is_idle() const { return waiting_.empty() && running_ == 0; }

  // Returns the error with which to refuse this request if the queue is full.
  std::optional<Error> lack_of_room(const Inference& inference) const;

  // Takes the request and returns when it will expire. If the queue is full, this throws and leaves the request alone.
  Time push(QueuedRequest& request, Time now);

  // Moves the requests that were cancelled or have expired to `dropped`, each with its error. Returns the time at which
  // the next one expires.
  Time sweep(Time now, QueuedRequests& dropped);

  // Returns when a batch that costs at most `limit` should start: now, later when more requests can share it, or never.
  Time ready_at(Time now, Seconds limit) const;

  // Removes and returns a batch. It has the oldest of the most urgent requests that cost at most `limit`, and those
  // that can run with it.
  Batch take(Time now, Seconds limit);

  // Puts the requests that were preempted back at the head of the queue. The batch had run for `duration`.
  void put_back(Batch& batch, Seconds duration);

  // Records a batch that has ended. `cost` is its time on all cores together, and `duration` is its wall-clock time.
  void finish(Batch& batch, Time now, Seconds cost, Seconds duration);

  // This is the queue's time on the cores so far. The queue with the least goes next.
  Seconds used{0};
  uint64_t submitted = 0;  // This counts the requests so far.

 private:
  Seconds hoped_cost(const QueuedRequest& request) const;
  bool can_start(const QueuedRequest& request, Seconds limit) const;
  std::optional<Error> reason_to_drop(const QueuedRequest& request, Time now) const;
  QueuedRequests::iterator place_for(const QueuedRequest& request);

  const RunBatch runner_;
  const QueuePolicy policy_;
  CostModel cost_;
  QueuedRequests waiting_;
  int running_ = 0;

  // Until this time, a few cheap requests wait for others to join their batch, rather than pay for a pass over the
  // weights by themselves.
  Time gather_until_;
  uint64_t batches_finished_ = 0;
  int awaited_ = 0;  // This many sequences of the last batch have not yet sent their next step.
};

}  // namespace cameo::server

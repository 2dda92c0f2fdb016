#pragma once

#include <functional>
#include <span>

#include "server/scheduler/cost_model.h"
#include "server/scheduler/queue_policy.h"
#include "server/scheduler/queued_request.h"

namespace cameo::server {

// As Model::run on a list.
using RunBatch = std::function<void(std::span<Request* const>, const std::function<void()>& pause)>;

struct Batch {
  QueuedRequests requests;
  int64_t work = 0;
  Seconds estimate{0};
  Seconds patience{0};  // If others wait for the batch, it is preempted after this long.
};

// The queue of one model, and the choice of its batches. It has no lock and no clock: the scheduler brings both.
class ModelQueue {
 public:
  static constexpr Seconds kAnyCost = Seconds::max();

  ModelQueue(RunBatch runner, QueuePolicy policy, int64_t weight_bytes)
      : runner_(std::move(runner)), policy_(std::move(policy)), cost_(weight_bytes) {}

  const RunBatch& runner() const { return runner_; }
  size_t size() const { return waiting_.size(); }
  int running() const { return running_; }
  bool is_idle() const { return waiting_.empty() && running_ == 0; }

  // The refusal of one more request like this, if the queue is full.
  std::optional<Error> lack_of_room(const Inference& inference) const;

  // Takes the request and returns when it will expire, or throws and leaves it.
  Time push(QueuedRequest& request, Time now);

  // Moves the requests that were cancelled or have expired to `dropped`, each with its error.
  // Returns when there will be more to do.
  Time sweep(Time now, QueuedRequests& dropped);

  // When a batch that costs at most `limit` should start: at once, later when more can share it, or never.
  Time ready_at(Time now, Seconds limit) const;

  // The oldest of the most urgent requests within `limit`, and those that can go with it.
  Batch take(Time now, Seconds limit);

  // Returns the requests that were preempted to the head of the queue. The batch had run for `duration`.
  void put_back(Batch& batch, Seconds duration);

  // `cost` is its time on all cores together; `duration` is by the clock.
  void finish(Batch& batch, Time now, Seconds cost, Seconds duration);

  // Time on the cores so far, by which queues take turns.
  Seconds used{0};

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

  // Until this time a few cheap requests wait for company, rather than pay for a pass over the weights by themselves.
  Time gather_until_;
  uint64_t batches_finished_ = 0;
  int awaited_ = 0;  // sequences of the last batch that have not come back
};

}  // namespace cameo::server

#pragma once

#include <functional>
#include <span>

#include "server/scheduler/cost_model.h"
#include "server/scheduler/job.h"
#include "server/scheduler/queue_policy.h"

namespace cameo::server {

// As Model::run on a list.
using Runner = std::function<void(std::span<Request* const>, const std::function<void()>& pause)>;

struct Batch {
  Jobs jobs;
  int64_t work = 0;
  Seconds estimate{0};
  Seconds patience{0};  // how long it may keep a thread that it has borrowed
};

// The queue of one model, and the choice of its batches. It has no lock and no clock: the scheduler brings both.
class Lane {
 public:
  static constexpr Seconds kAnyCost = Seconds::max();

  Lane(Runner runner, QueuePolicy policy, int64_t weight_bytes)
      : runner_(std::move(runner)), policy_(std::move(policy)), cost_(weight_bytes) {}

  const Runner& runner() const { return runner_; }
  size_t size() const { return queue_.size(); }
  int running() const { return running_; }
  bool is_idle() const { return queue_.empty() && running_ == 0; }

  // The refusal of one more job like this, if the queue is full.
  std::optional<Error> lack_of_room(const Inference& inference) const;

  // Takes the job and returns when it will expire, or throws and leaves it.
  Time push(Job& job, Time now);

  // Moves the jobs that were cancelled or have expired to `dropped`, each with its error.
  // Returns when there will be more to do.
  Time sweep(Time now, Jobs& dropped);

  // When a batch that costs at most `limit` should start: at once, later when more can share it, or never.
  Time ready_at(Time now, Seconds limit) const;

  // The oldest of the most urgent jobs within `limit`, and those that can go with it.
  Batch take(Time now, Seconds limit);

  // Returns to the head of the queue those jobs that were stopped before their own deadlines.
  void put_back(Batch& batch, Time now);

  // `cost` is its time on all cores together; `duration` is by the clock.
  void finish(Batch& batch, Time now, Seconds cost, Seconds duration);

  // Time on the cores so far, by which lanes take turns.
  Seconds used{0};

 private:
  Seconds hoped_cost(const Job& job) const;
  bool can_start(const Job& job, Seconds limit) const;
  std::optional<Error> reason_to_drop(const Job& job, Time now) const;
  Jobs::iterator place_for(const Job& job);

  const Runner runner_;
  const QueuePolicy policy_;
  CostModel cost_;
  Jobs queue_;
  int running_ = 0;

  // Until this time a few cheap jobs wait for company, rather than pay for a pass over the weights by themselves.
  Time gather_until_;
  uint64_t batches_finished_ = 0;
  int awaited_ = 0;  // sequences of the last batch that have not come back
};

}  // namespace cameo::server

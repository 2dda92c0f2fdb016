#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

// A batch is interrupted only for one that is this much shorter than what is left of it. The ratio exceeds that of a
// full batch to its pass over the weights, so ordinary batches of one model do not break each other up.
constexpr double kInterruptRatio = 10;
constexpr Seconds kLeastWorthInterrupting = 2ms;
constexpr Seconds kLookInterval = 500us;

}  // namespace

// A hold on the lock. What must not happen under it, answering a request or destroying a model, happens after its
// release.
class Scheduler::Lock {
 public:
  explicit Lock(Scheduler& scheduler) : scheduler_(scheduler), lock_(scheduler.mutex_) {}

  ~Lock() {
    auto& queues = scheduler_.queues_;
    const auto idle = std::partition(queues.begin(), queues.end(), [](const auto& queue) { return !queue->is_idle(); });
    const std::vector<std::shared_ptr<ModelQueue>> released(idle, queues.end());
    queues.erase(idle, queues.end());
    scheduler_.has_waiting_ = std::ranges::any_of(queues, [](const auto& queue) { return queue->size() > 0; });
    lock_.unlock();

    for (const QueuedRequest& request : over) request.done();
  }

  void sweep(ModelQueue& queue) { scheduler_.set_alarm(queue.sweep(now, over)); }

 private:
  Scheduler& scheduler_;
  std::unique_lock<std::mutex> lock_;

 public:
  const Time now = Clock::now();
  QueuedRequests over;
};

struct Scheduler::Started {
  std::shared_ptr<ModelQueue> queue;  // none if nothing was ready
  Batch batch;
  Time time;
  Seconds core_time{0};
};

Scheduler::Scheduler(Engine& engine) : engine_(engine), timekeeper_([this] { keep_time(); }) {}

Scheduler::~Scheduler() {
  {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.wait(lock, [this] { return workers_ == 0 && !has_waiting_; });
    changed_.notify_all();
  }
  timekeeper_.join();
}

void Scheduler::submit(const std::shared_ptr<ModelQueue>& queue, QueuedRequest request) {
  Lock held(*this);
  Inference& inference = *request.inference;
  if (inference.queued == Time()) inference.queued = held.now;
  ++submitted_;
  ++queue->submitted;
  if (queue->is_idle()) queues_.push_back(queue);
  if (queue->size() == 0) queue->used = std::max(queue->used, least_used_);
  if (queue->lack_of_room(inference)) held.sweep(*queue);

  if (auto refusal = attempt([&] { set_alarm(queue->push(request, held.now)); })) {
    inference.error = std::move(refusal);
    held.over.push_back(std::move(request));
  }
  call_worker(held.now);
}

void Scheduler::call_after(Seconds delay, Done action) {
  const std::lock_guard lock(mutex_);
  set_alarm(timers_.emplace(after(Clock::now(), delay), std::move(action))->first);
}

bool Scheduler::is_idle() {
  const std::lock_guard lock(mutex_);
  return queues_.empty();
}

uint64_t Scheduler::submitted_elsewhere(const ModelQueue& queue) {
  const std::lock_guard lock(mutex_);
  return submitted_ - queue.submitted;
}

Scheduler::Load Scheduler::load_of(ModelQueue& queue) {
  const std::lock_guard lock(mutex_);
  return {queue.size(), queue.running()};
}

std::shared_ptr<ModelQueue> Scheduler::neediest_queue(Time now, Seconds limit) {
  std::shared_ptr<ModelQueue> best;
  for (const auto& queue : queues_) {
    const Time ready = queue->ready_at(now, limit);
    if (ready > now) {
      set_alarm(ready);
    } else if (!best || queue->used < best->used) {
      best = queue;
    }
  }
  return best;
}

// One worker wakes at a time, and calls the next if it leaves work behind. Requests that arrive meanwhile join its
// batch.
void Scheduler::call_worker(Time now) {
  if (worker_is_waking_ || workers_ == engine_.threads() || !neediest_queue(now, ModelQueue::kAnyCost)) return;
  worker_is_waking_ = true;
  ++workers_;
  engine_.submit([this] { work(); });
}

void Scheduler::work() {
  for (bool woken = true;; woken = false) {
    Started started;
    {
      Lock held(*this);
      if (woken) worker_is_waking_ = false;
      started = start_batch(held, ModelQueue::kAnyCost);
      if (started.queue) {
        ++running_;
        call_worker(held.now);
      } else if (held.over.empty()) {
        --workers_;
        if (stopping_) changed_.notify_all();
        return;
      }
    }
    if (started.queue) host(std::move(started));
  }
}

Scheduler::Started Scheduler::start_batch(Lock& held, Seconds limit) {
  while (const std::shared_ptr<ModelQueue> queue = neediest_queue(held.now, limit)) {
    least_used_ = std::max(least_used_, queue->used);
    held.sweep(*queue);
    Batch batch = queue->take(held.now, limit);
    if (!batch.requests.empty()) return {queue, std::move(batch), held.now, core_clock(held.now)};
  }
  return {};
}

void Scheduler::host(Started started) {
  const Seconds lent = run_and_lend(started, started.batch.requests.size() > 1);
  Lock held(*this);
  finish(held, started, lent);
  --running_;
}

// Runs a batch that should cost at most `limit`, if one has no other thread, and returns how long that took.
Seconds Scheduler::lend(Seconds limit) {
  Started guest;
  if (Lock held(*this); workers_ == engine_.threads()) guest = start_batch(held, limit);
  if (!guest.queue) return 0s;

  const Seconds lent = run_and_lend(guest, true);
  {
    Lock held(*this);
    finish(held, guest, lent);
    call_worker(held.now);
  }
  return Clock::now() - guest.time;
}

// Runs the batch, and pauses it for much shorter ones. Returns how long those took. Others wait for a batch that has
// borrowed its thread or that has several requests, so such a batch is preempted if it proves long.
Seconds Scheduler::run_and_lend(Started& started, bool keeps_others_waiting) {
  Seconds lent{0};
  Time next_look = started.time;
  run(started, [&] {
    if (!has_waiting_ && !keeps_others_waiting) return;
    const Time now = Clock::now();
    if (now < next_look) return;
    next_look = after(now, kLookInterval);

    const Seconds own = now - started.time - lent;
    if (keeps_others_waiting && own > started.batch.patience) {
      for (const QueuedRequest& request : started.batch.requests) request.inference->preempted = true;
      return;
    }
    // A batch that has outlived its estimate is likely to go on for as long again.
    const Seconds left = own > started.batch.estimate ? own : started.batch.estimate - own;
    if (has_waiting_ && left >= kLeastWorthInterrupting && lent <= own) lent += lend(left / kInterruptRatio);
  });
  return lent;
}

void Scheduler::run(Started& started, const std::function<void()>& pause) {
  std::vector<Request*> list;
  for (const QueuedRequest& request : started.batch.requests) {
    request.inference->started = started.time;
    started.batch.requests.front().inference->batch_rows += request.inference->rows;
    list.push_back(request.inference.get());
  }
  if (const auto error = attempt([&] { started.queue->runner()(list, pause); })) {
    for (Request* member : list) member->error = error;
  }
}

void Scheduler::finish(Lock& held, Started& started, Seconds lent) {
  const Seconds duration = held.now - started.time;
  const Seconds cost = (core_clock(held.now) - started.core_time) * (1 - lent / std::max(duration, Seconds(1ns)));
  started.queue->put_back(started.batch, duration - lent);
  for (const QueuedRequest& request : started.batch.requests) request.inference->finished = held.now;
  started.queue->finish(started.batch, held.now, cost, duration - lent);
  held.over.splice(held.over.end(), started.batch.requests);
  held.sweep(*started.queue);
}

// Advances by the cores that each running batch has, so that a cost is the same alone and under load.
Seconds Scheduler::core_clock(Time now) {
  if (running_ > 0) core_clock_ += Seconds(now - core_clock_read_) * engine_.threads() / running_;
  core_clock_read_ = now;
  return core_clock_;
}

void Scheduler::set_alarm(Time time) {
  if (time >= alarm_) return;
  alarm_ = time;
  changed_.notify_all();
}

void Scheduler::keep_time() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      while (Clock::now() < alarm_) {
        if (stopping_ && workers_ == 0 && !has_waiting_ && timers_.empty()) return changed_.notify_all();
        changed_.wait_until(lock, Time(alarm_));
      }
      alarm_ = kNever;
    }
    Lock held(*this);
    for (const auto& queue : queues_) held.sweep(*queue);
    call_worker(held.now);
    while (!timers_.empty() && timers_.begin()->first <= held.now) {
      held.over.push_back({.done = std::move(timers_.extract(timers_.begin()).mapped())});
    }
    if (!timers_.empty()) set_alarm(timers_.begin()->first);
  }
}

}  // namespace cameo::server

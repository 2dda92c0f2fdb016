#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "server/diagnostics/errors.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

// A batch is interrupted only for one that is this much shorter than what is left of it. The ratio exceeds that of a
// full batch to its pass over the weights, so ordinary batches of one model do not break each other up.
constexpr double kInterruptRatio = 10;
constexpr Seconds kLeastWorthInterrupting = 2ms;
constexpr Seconds kLookInterval = 500us;

}  // namespace

// A hold on the lock. What must not happen under it, answering a job or destroying a model, happens after its release.
class Scheduler::Turn {
 public:
  explicit Turn(Scheduler& scheduler) : scheduler_(scheduler), lock_(scheduler.mutex_) {}

  ~Turn() {
    auto& lanes = scheduler_.lanes_;
    const auto idle = std::partition(lanes.begin(), lanes.end(), [](const auto& lane) { return !lane->is_idle(); });
    const std::vector<std::shared_ptr<Lane>> released(idle, lanes.end());
    lanes.erase(idle, lanes.end());
    scheduler_.has_waiting_ = std::ranges::any_of(lanes, [](const auto& lane) { return lane->size() > 0; });
    lock_.unlock();

    for (const Job& job : over) job.done();
  }

  void sweep(Lane& lane) { scheduler_.set_alarm(lane.sweep(now, over)); }

 private:
  Scheduler& scheduler_;
  std::unique_lock<std::mutex> lock_;

 public:
  const Time now = Clock::now();
  Jobs over;
};

struct Scheduler::Started {
  std::shared_ptr<Lane> lane;  // none if nothing was ready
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

void Scheduler::submit(const std::shared_ptr<Lane>& lane, Job job) {
  Turn turn(*this);
  Inference& inference = *job.inference;
  if (inference.queued == Time()) inference.queued = turn.now;
  if (lane->is_idle()) lanes_.push_back(lane);
  if (lane->size() == 0) lane->used = std::max(lane->used, least_used_);
  if (lane->lack_of_room(inference)) turn.sweep(*lane);

  if (auto refusal = attempt([&] { set_alarm(lane->push(job, turn.now)); })) {
    inference.error = std::move(refusal);
    turn.over.push_back(std::move(job));
  }
  call_worker(turn.now);
}

Scheduler::Load Scheduler::load_of(Lane& lane) {
  const std::lock_guard lock(mutex_);
  return {lane.size(), lane.running()};
}

std::shared_ptr<Lane> Scheduler::neediest_lane(Time now, Seconds limit) {
  std::shared_ptr<Lane> best;
  for (const auto& lane : lanes_) {
    const Time ready = lane->ready_at(now, limit);
    if (ready > now) {
      set_alarm(ready);
    } else if (!best || lane->used < best->used) {
      best = lane;
    }
  }
  return best;
}

// One worker wakes at a time, and calls the next if it leaves work behind. Jobs that arrive meanwhile join its batch.
void Scheduler::call_worker(Time now) {
  if (worker_is_waking_ || workers_ == engine_.threads() || !neediest_lane(now, Lane::kAnyCost)) return;
  worker_is_waking_ = true;
  ++workers_;
  engine_.submit([this] { work(); });
}

void Scheduler::work() {
  for (bool woken = true;; woken = false) {
    Started started;
    {
      Turn turn(*this);
      if (woken) worker_is_waking_ = false;
      started = start_batch(turn, Lane::kAnyCost);
      if (started.lane) {
        ++running_;
        call_worker(turn.now);
      } else if (turn.over.empty()) {
        --workers_;
        if (stopping_) changed_.notify_all();
        return;
      }
    }
    if (started.lane) host(std::move(started));
  }
}

Scheduler::Started Scheduler::start_batch(Turn& turn, Seconds limit) {
  while (const std::shared_ptr<Lane> lane = neediest_lane(turn.now, limit)) {
    least_used_ = std::max(least_used_, lane->used);
    turn.sweep(*lane);
    Batch batch = lane->take(turn.now, limit);
    if (!batch.jobs.empty()) return {lane, std::move(batch), turn.now, core_clock(turn.now)};
  }
  return {};
}

void Scheduler::host(Started started) {
  Seconds lent{0};
  Time next_look = started.time;
  run(started, [&] {
    if (!has_waiting_) return;
    const Time now = Clock::now();
    if (now < next_look) return;
    next_look = after(now, kLookInterval);

    // A batch that has outlived its estimate is likely to go on for as long again.
    const Seconds own = now - started.time - lent;
    const Seconds left = own > started.batch.estimate ? own : started.batch.estimate - own;
    if (left >= kLeastWorthInterrupting && lent <= own) lent += lend(left / kInterruptRatio);
  });
  Turn turn(*this);
  finish(turn, started, lent);
  --running_;
}

// Runs a batch that should cost at most `limit`, if one has no other thread, and returns how long that took.
Seconds Scheduler::lend(Seconds limit) {
  Started guest;
  if (Turn turn(*this); workers_ == engine_.threads()) guest = start_batch(turn, limit);
  if (!guest.lane) return 0s;

  // One that proves long is stopped by an early deadline, and starts again later. A run that fails changes nothing.
  const Time last_moment = after(guest.time, guest.batch.patience);
  std::vector<Time> deadlines;
  for (const Job& job : guest.batch.jobs) {
    deadlines.push_back(std::exchange(job.inference->deadline, std::min(job.inference->deadline, last_moment)));
  }
  run(guest, {});
  for (auto deadline = deadlines.begin(); const Job& job : guest.batch.jobs) job.inference->deadline = *deadline++;
  {
    Turn turn(*this);
    guest.lane->put_back(guest.batch, turn.now);
    finish(turn, guest, 0s);
    call_worker(turn.now);
  }
  return Clock::now() - guest.time;
}

void Scheduler::run(Started& started, const std::function<void()>& pause) {
  std::vector<Request*> requests;
  for (const Job& job : started.batch.jobs) {
    job.inference->started = started.time;
    started.batch.jobs.front().inference->batch_rows += job.inference->rows;
    requests.push_back(job.inference.get());
  }
  if (const auto error = attempt([&] { started.lane->runner()(requests, pause); })) {
    for (Request* request : requests) request->error = error;
  }
}

void Scheduler::finish(Turn& turn, Started& started, Seconds lent) {
  const Seconds duration = turn.now - started.time;
  const Seconds cost = (core_clock(turn.now) - started.core_time) * (1 - lent / std::max(duration, Seconds(1ns)));
  for (const Job& job : started.batch.jobs) job.inference->finished = turn.now;
  started.lane->finish(started.batch, turn.now, cost, duration - lent);
  turn.over.splice(turn.over.end(), started.batch.jobs);
  turn.sweep(*started.lane);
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
        if (stopping_ && workers_ == 0 && !has_waiting_) return changed_.notify_all();
        changed_.wait_until(lock, Time(alarm_));
      }
      alarm_ = kNever;
    }
    Turn turn(*this);
    for (const auto& lane : lanes_) turn.sweep(*lane);
    call_worker(turn.now);
  }
}

}  // namespace cameo::server

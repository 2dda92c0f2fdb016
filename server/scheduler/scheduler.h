#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cameo/engine.h"
#include "server/scheduler/model_queue.h"

namespace cameo::server {

// Runs the batches of every model on the engine's threads, at most one batch for each thread.
//
// A free thread takes its batch from the queue that has had the least time. When none is free, a long batch lends its
// thread to much shorter ones, for up to half of its time, and takes it back from one that proves long. A batch of
// several requests that proves long is taken apart, so that its short requests do not wait for its long ones.
class Scheduler {
 public:
  struct Load {
    size_t queued = 0;
    int running = 0;  // This counts batches, not requests.
  };

  explicit Scheduler(Engine& engine);

  // Waits for the requests that were submitted.
  ~Scheduler();

  // Queues the request, and keeps `queue` alive while it has requests. If the request is refused, it gets its error and
  // its `done` is called at once.
  void submit(const std::shared_ptr<ModelQueue>& queue, QueuedRequest request);

  // Calls `action` on the scheduler's own thread, so it must be quick. The destructor waits for it too.
  void call_after(Seconds delay, Done action);

  Load load_of(ModelQueue& queue);
  bool is_idle();

  // Counts the requests that have so far been submitted to any queue but this one.
  uint64_t submitted_elsewhere(const ModelQueue& queue);

 private:
  class Lock;
  struct Started;

  void work();
  Started start_batch(Lock& held, Seconds limit);
  void host(Started started);
  Seconds lend(Seconds limit);
  Seconds run_and_lend(Started& started, bool keeps_others_waiting);
  static void run(Started& started, const std::function<void()>& pause);
  void finish(Lock& held, Started& started, Seconds lent);
  std::shared_ptr<ModelQueue> neediest_queue(Time now, Seconds limit);
  void call_worker(Time now);
  Seconds core_clock(Time now);
  void set_alarm(Time time);
  void keep_time();

  Engine& engine_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<ModelQueue>> queues_;  // These are the queues that are not idle.
  std::atomic<bool> has_waiting_ = false;            // Running batches read this between steps, without the lock.
  Seconds least_used_{0};  // A queue that was idle has its `used` raised to this, so it saves up no credit.
  uint64_t submitted_ = 0;

  int workers_ = 0;
  bool worker_is_waking_ = false;
  int running_ = 0;  // This counts the batches that have a thread of their own.
  Seconds core_clock_{0};
  Time core_clock_read_;

  std::condition_variable changed_;
  std::multimap<Time, Done> timers_;
  Time alarm_ = kNever;
  bool stopping_ = false;
  std::thread timekeeper_;
};

}  // namespace cameo::server

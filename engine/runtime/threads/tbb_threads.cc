#include "engine/runtime/threads/tbb_threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory_resource>
#include <mutex>

namespace cameo {
namespace {

// oneTBB's limit is the lowest that any pool of the process asks for, so a small pool asks for more than it will use.
constexpr int kAmpleThreads = 255;

}  // namespace

class TbbThreads::State {
 public:
  // oneTBB keeps one place for the main thread, which here stays outside the arena.
  explicit State(int threads)
      : parallelism_(tbb::global_control::max_allowed_parallelism, std::max(threads, kAmpleThreads) + 1),
        arena_(threads, 0) {}

  void enqueue(std::function<void()> task) {
    {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(task));
      ++unfinished_;
    }
    arena_.enqueue([this] { run_next(); });
  }

  void wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return unfinished_ == 0; });
  }

 private:
  void run_next() {
    take()();
    const std::lock_guard lock(mutex_);
    if (--unfinished_ == 0) finished_.notify_one();
  }

  std::function<void()> take() {
    const std::lock_guard lock(mutex_);
    std::function<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    return task;
  }

  // All pools share one mutex, because ThreadSanitizer could not tell that a new mutex was made before an old thread
  // locked it.
  static inline std::mutex mutex_;
  std::condition_variable finished_;
  std::pmr::unsynchronized_pool_resource memory_;  // With this, a run that calls for helpers allocates nothing.
  std::pmr::deque<std::function<void()>> waiting_{&memory_};
  int unfinished_ = 0;
  tbb::global_control parallelism_;
  tbb::task_arena arena_;
};

TbbThreads::TbbThreads(int threads) : state_(std::make_unique<State>(threads)) {}

TbbThreads::~TbbThreads() { state_->wait(); }

void TbbThreads::enqueue(std::function<void()> task) { state_->enqueue(std::move(task)); }

}  // namespace cameo

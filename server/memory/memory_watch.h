#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace cameo::server {

struct ResidentMemory {
  int64_t total = 0;
  int64_t of_files = 0;  // This part is the code and the constants of the program and its libraries.

  static ResidentMemory now();
};

// Keeps the resident memory of the whole process under the limit.
//
// The ledger in cameo/memory.h counts what cameo itself allocates for models and requests. Nobody can count the rest
// beforehand: code, stacks, gRPC's buffers, and freed memory that malloc keeps. So this class measures that rest, and
// sets the ledger's limit to what remains. It also tells gRPC, which enforces a quota of its own, how much is free.
class MemoryWatch {
 public:
  explicit MemoryWatch(size_t limit);
  ~MemoryWatch();

  // Measures at once. Call it when a large amount of memory has come or gone outside the ledger.
  void measure();

  // Tells the watch that clients are active, so that it measures often enough. This is cheap.
  void wake() {
    if (is_resting_.load(std::memory_order_relaxed) && is_resting_.exchange(false)) woken_.notify_one();
  }

  // Calls `listener` now, and whenever the number of bytes that gRPC may hold changes. It may be null.
  void on_quota(std::function<void(size_t bytes)> listener);

  // Whether so much memory is held outside the ledger that gRPC should take no more connections.
  bool is_crowded() const { return is_crowded_; }

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void update();
  bool should_trim(int64_t untracked, int64_t counted, Clock::time_point now) const;
  void set_quota(int64_t bytes);

  const int64_t limit_;
  const int64_t margin_;  // This stays free, for whatever grows between two measurements.
  const ResidentMemory at_start_;
  const bool is_too_small_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<bool> is_resting_ = false;
  std::atomic<bool> is_crowded_ = false;
  bool stopping_ = false;

  // These are the results of the last measurement.
  Clock::time_point measured_at_ = Clock::now();
  int64_t resident_ = 0;
  int64_t untracked_ = 0;

  Clock::time_point next_trim_;
  int64_t untracked_at_trim_ = 0;

  int64_t quota_ = 0;
  std::function<void(size_t)> listener_;
  std::thread thread_;
};

}  // namespace cameo::server

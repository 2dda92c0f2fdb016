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
// The ledger in cameo/memory.h counts what cameo itself allocates for models and requests. The rest, which is called
// untracked memory here, cannot be counted beforehand: code, stacks, gRPC's buffers, and freed memory that malloc
// keeps. So this class measures it, and sets the ledger's limit to what remains. It also tells gRPC, which enforces a
// quota of its own, how much is free.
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

  struct GrpcControls {
    std::function<void(size_t bytes)> set_quota;  // This is called at once, and whenever the quota changes.
    std::function<void()> drop_connections;       // This is the last resort, just before the limit would be passed.
  };

  // Gives the watch its means of controlling gRPC. Passing empty controls stops the watch from calling them.
  void control_grpc(GrpcControls controls);

  // Returns whether gRPC may keep a connection that it has just accepted, while about `open_files` files are open. If
  // connections seem to be filling the memory, this also makes gRPC close the idle ones.
  bool admit_connection(int open_files);

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void make_room_for_growth();
  void update();
  bool should_trim(int64_t untracked, int64_t counted, Clock::time_point now) const;
  void set_quota(int64_t bytes);

  // Small calls, such as health calls, must get through even when the memory has run out.
  int64_t least_quota() const { return margin_ / 4; }

  const int64_t limit_;
  const int64_t margin_;  // This stays free, for whatever grows between two measurements.
  const ResidentMemory at_start_;
  const bool is_too_small_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<bool> is_resting_ = false;
  bool stopping_ = false;

  // These are the results of the last measurement.
  Clock::time_point measured_at_ = Clock::now();
  int64_t resident_ = 0;
  int64_t of_files_ = 0;  // This much of the resident memory is backed by files.
  int64_t untracked_ = 0;
  bool is_critical_ = false;  // More than a third of the margin is used up.

  // These follow a rise of the untracked memory: where it started, where it was last seen to rise, and when.
  int64_t rise_start_ = 0;
  int64_t rise_top_ = 0;
  Clock::time_point risen_at_;

  Clock::time_point shed_until_;
  int64_t resident_at_drop_ = 0;

  Clock::time_point trimmed_at_;
  Clock::duration trim_took_{};
  int64_t untracked_at_trim_ = 0;

  int64_t quota_ = 0;
  GrpcControls grpc_;
  std::thread thread_;
};

}  // namespace cameo::server

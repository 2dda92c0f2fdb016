#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "cameo/error.h"

// This is the only way to stop a run or a load. Every loop that can run long calls checkpoint(), which asks the stop
// token of the current thread, and gives more urgent work a chance to use the thread.
namespace cameo {

// A stop token throws this. It is not an Error, so that code which recovers from errors cannot swallow it.
struct Stopped {
  Error reason;
};

// Refers to a function that throws Stopped once its work is no longer wanted. Any thread may call that function.
class StopToken {
 public:
  constexpr StopToken() = default;

  template <typename Check>
  explicit StopToken(const Check* check)
      : object_(check), call_([](const void* object) { (*static_cast<const Check*>(object))(); }) {}

  explicit operator bool() const { return call_ != nullptr; }

  void check() const {
    if (call_) call_(object_);
  }

 private:
  const void* object_ = nullptr;
  void (*call_)(const void*) = nullptr;
};

// Holds what the checkpoints of one thread need.
struct Checkpoints {
  // A unit of work takes about a nanosecond, so the checks are about 0.1 ms apart and cost a thousandth of the time.
  static constexpr int64_t kWorkBetweenChecks = 100'000;

  StopToken stop;
  const std::function<void()>* pause = nullptr;
  int64_t work_left = 0;
};

extern constinit thread_local Checkpoints this_thread_checkpoints;

// Pauses for more urgent work if there is any, and then throws Stopped if this work is no longer wanted.
void check_now();

// Counts `work`, which is roughly the nanoseconds since the last call, and checks when enough has added up.
inline void checkpoint(int64_t work) {
  this_thread_checkpoints.work_left -= work;
  if (this_thread_checkpoints.work_left < 0) check_now();
}

// Calls f(first, last) for pieces that cover [begin, end), with a checkpoint before each. This suits a loop whose body
// is too quick to have a checkpoint of its own.
template <typename F>
void for_each_piece(int64_t begin, int64_t end, F f) {
  constexpr int64_t kPiece = 1 << 16;
  for (int64_t first = begin; first < end; first += kPiece) {
    const int64_t last = end - first > kPiece ? first + kPiece : end;
    checkpoint(last - first);
    f(first, last);
  }
}

// Gives this thread's checkpoints a stop token, for as long as the scope lives.
class StopScope {
 public:
  explicit StopScope(StopToken stop) : outer_(std::exchange(this_thread_checkpoints.stop, stop)) {}
  StopScope(const StopScope&) = delete;
  ~StopScope() { this_thread_checkpoints.stop = outer_; }

 private:
  StopToken outer_;
};

// Gives this thread's checkpoints a function that may run other work on the thread. Code that holds a lock passes null,
// to forbid that.
class PauseScope {
 public:
  explicit PauseScope(const std::function<void()>* pause)
      : outer_(std::exchange(this_thread_checkpoints.pause, pause)) {}
  PauseScope(const PauseScope&) = delete;
  ~PauseScope() { this_thread_checkpoints.pause = outer_; }

 private:
  const std::function<void()>* outer_;
};

}  // namespace cameo

#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include "cameo/engine.h"
#include "cameo/model_options.h"

// This file is what a call into the engine owes the interpreter around it: its lock, its signals, its forks and its
// exit.
namespace cameo::python {

namespace nb = nanobind;

// Returns the one engine of the process. It needs the interpreter's lock, and throws if a fork has made it unsafe.
Engine& engine();

// An interpreter that is ending kills a daemon thread when that takes its lock, as any call of Python or NumPy may.
// Unwinding such a thread would free objects without the lock, so it waits here for the process to end.
template <typename Action>
auto unless_killed(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// A driver does not survive a fork, so a child may use nothing once this has found an open device.
void note_open_devices();

// Deletes what belongs to the engine. After an unsafe fork a destructor could wait forever for a lock, so it leaks.
bool is_engine_safe();
struct DeleteIfSafe {
  template <typename T>
  void operator()(T* object) const {
    if (is_engine_safe()) delete object;
  }
};
template <typename T>
using Owned = std::unique_ptr<T, DeleteIfSafe>;

// A Call is work that goes on without the interpreter's lock. Only the thread that began it may use it.
class Call {
 public:
  // Runs `work(call)` without the lock. If Python raised an exception meanwhile, that replaces the work's own outcome.
  template <typename Work>
  static void run(const Work& work) {
    Call call;
    std::exception_ptr failure;
    try {
      work(call);
    } catch (...) {
      failure = std::current_exception();
    }
    call.finish();
    if (failure) std::rethrow_exception(failure);
  }

  // Runs work that only a stop token can end, such as a load. It gets a thread, so that this one can watch for signals.
  static void run_stoppable(const std::function<void(std::stop_token)>& work);

  // Only the main thread hears Ctrl-C.
  static bool hears_signals();

  // Returns whether a signal's handler or a callback has raised an exception, or the process is ending. This is cheap.
  bool should_stop();

  // Runs `action` with the lock, unless the call should stop.
  void call_back(const std::function<void()>& action);

 private:
  Call();
  void finish();
  void lock();

  PyThreadState* thread_;
  int64_t next_look_ms_;
  bool has_raised_ = false;  // The exception waits in the thread's error indicator.
};

// Returns what `load(engine, options)` makes with `new`. Ctrl-C stops it.
template <typename T, typename Load>
Owned<const T> load_stoppably(ModelOptions options, const Load& load) {
  Engine& its_engine = engine();
  Owned<const T> loaded;
  Call::run_stoppable([&](std::stop_token stop) {
    options.stop = std::move(stop);
    try {
      loaded.reset(load(its_engine, options));
    } catch (...) {
      note_open_devices();
      throw;
    }
    note_open_devices();
  });
  return loaded;
}

}  // namespace cameo::python

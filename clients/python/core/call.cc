#include "call.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <future>
#include <thread>
#include <utility>

#include "cameo/devices.h"
#include "cameo/error.h"

namespace cameo::python {
namespace {

using namespace std::chrono_literals;

// Looking for signals takes the interpreter's lock, which costs 5 ms if another thread is running Python.
constexpr int64_t kMsBetweenLooks = 100;

std::atomic<int> calls_under_way = 0;
std::atomic<bool> is_exiting = false;
std::atomic<bool> has_used_device = false;
thread_local bool is_main_thread = gettid() == getpid();

// The interpreter's lock guards these two.
bool has_just_forked = false;
const char* why_unsafe = nullptr;

// The coarse clock is several times cheaper to read, and is read at every step of a plan.
int64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

void start_child() {
  is_main_thread = true;
  has_just_forked = true;
  if (has_used_device) why_unsafe = "after cameo had opened a device";
  if (calls_under_way.exchange(0) > 0) why_unsafe = "while another thread was loading or running a model";
}

// Daemon threads must leave the engine before its static objects are destroyed. One that was in a callback never will.
void stop_calls() {
  is_exiting = true;
  for (const int64_t end = now_ms() + 2000; calls_under_way > 0 && now_ms() < end;) std::this_thread::sleep_for(1ms);
}

}  // namespace

Engine& engine() {
  if (why_unsafe) {
    throw Error(ErrorCode::kUnavailable,
                std::string("cameo cannot run in this process, because it was forked ") + why_unsafe +
                    "; fork before that, or use multiprocessing's start method 'spawn' or 'forkserver'");
  }
  // It is never destroyed, because models may outlive the module.
  static Engine& engine = *[] {
    pthread_atfork(nullptr, nullptr, start_child);
    Py_AtExit(stop_calls);
    return new Engine;
  }();
  if (std::exchange(has_just_forked, false)) engine.resume_after_fork();
  return engine;
}

void note_open_devices() {
  if (!device_usage().empty()) has_used_device = true;
}

bool is_engine_safe() { return why_unsafe == nullptr; }

Call::Call() : next_look_ms_(now_ms() + kMsBetweenLooks) {
  engine();
  ++calls_under_way;
  thread_ = PyEval_SaveThread();
}

void Call::finish() {
  --calls_under_way;
  lock();
  if (has_raised_) throw nb::python_error();
}

void Call::lock() {
  unless_killed([this] { PyEval_RestoreThread(thread_); });
}

bool Call::hears_signals() { return is_main_thread; }

bool Call::should_stop() {
  if (is_main_thread && now_ms() >= next_look_ms_) {
    call_back([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    next_look_ms_ = now_ms() + kMsBetweenLooks;
  }
  return has_raised_ || is_exiting;
}

void Call::call_back(const std::function<void()>& action) {
  if (has_raised_ || is_exiting) return;
  lock();
  try {
    unless_killed(action);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  has_raised_ = PyErr_Occurred() != nullptr;
  PyEval_SaveThread();
}

void Call::run_stoppable(const std::function<void(std::stop_token)>& work) {
  run([&](Call& call) {
    std::stop_source stop;
    std::future<void> done = std::async(std::launch::async, work, stop.get_token());
    while (done.wait_for(10ms) == std::future_status::timeout) {
      if (call.should_stop()) stop.request_stop();
    }
    done.get();
  });
}

}  // namespace cameo::python

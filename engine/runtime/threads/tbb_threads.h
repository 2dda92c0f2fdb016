#pragma once

#include <functional>
#include <memory>

namespace cameo {

// Runs tasks in the order in which they come, on threads of oneTBB. Sanitizers cannot see into that library, so the
// tasks wait here, behind a lock, and this file alone goes without ThreadSanitizer.
class TbbThreads {
 public:
  explicit TbbThreads(int threads);
  ~TbbThreads();  // Waits for every task.

  void enqueue(std::function<void()> task);

 private:
  class State;
  const std::unique_ptr<State> state_;
};

}  // namespace cameo

#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace cameo::server {

// Threads for work that would hold up a network thread and is not the engine's. They start when first needed.
class Workers {
 public:
  explicit Workers(int limit) : limit_(limit) {}

  // Finishes every task.
  ~Workers();

  // `task` must not throw.
  void post(std::function<void()> task);

 private:
  void work();

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace cameo::server

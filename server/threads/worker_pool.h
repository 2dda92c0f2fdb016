#pragma once

#include <functional>
#include <memory>

namespace boost::asio {
class thread_pool;
}

namespace cameo::server {

// These threads do work that would hold up a network thread and is not the engine's, such as loading a model.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);

  // Waits until every task has finished.
  ~WorkerPool();

  // `task` must not throw.
  void post(std::function<void()> task);

 private:
  const std::unique_ptr<boost::asio::thread_pool> pool_;
};

}  // namespace cameo::server

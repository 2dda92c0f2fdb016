#include "server/threads/worker_pool.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace cameo::server {

WorkerPool::WorkerPool(int threads) : pool_(std::make_unique<boost::asio::thread_pool>(threads)) {}

WorkerPool::~WorkerPool() { pool_->join(); }

void WorkerPool::post(std::function<void()> task) { boost::asio::post(*pool_, std::move(task)); }

}  // namespace cameo::server

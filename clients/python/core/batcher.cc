#include "batcher.h"

#include <array>
#include <chrono>

namespace cameo::python {
namespace {

using namespace std::chrono_literals;

// By then a batch has long repaid its pass over the weights, and each member takes an arena of its own.
constexpr size_t kLargestBatch = 32;

// After this long, the waiting requests start anyway and share the cores, so that long runs cannot hold them up.
constexpr auto kPatience = 100ms;

}  // namespace

void Batcher::run(Request& request, const ShouldStop& should_stop) {
  std::unique_lock lock(mutex_);
  if (running_ < width_ && waiting_.empty()) return run_batch(std::array{&request}, should_stop, lock);

  Waiter self{&request};
  waiting_.push_back(&self);
  self.wake.wait_for(lock, kPatience, [&] { return self.is_taken || running_ < width_; });
  if (self.is_taken) return self.wake.wait(lock, [&] { return self.is_done; });

  std::erase(waiting_, &self);
  std::array<Waiter*, kLargestBatch> members{&self};
  std::array<Request*, kLargestBatch> requests{&request};
  size_t size = 1;
  for (; size < kLargestBatch && !waiting_.empty(); ++size) {
    members[size] = waiting_.front();
    members[size]->is_taken = true;
    requests[size] = members[size]->request;
    waiting_.pop_front();
  }
  if (size > 1) batched_requests_ += static_cast<int64_t>(size);
  if (running_ + 1 < width_ && !waiting_.empty()) waiting_.front()->wake.notify_one();
  run_batch(std::span(requests).first(size), should_stop, lock);
  for (Waiter* member : std::span(members).first(size)) {
    member->is_done = true;
    member->wake.notify_one();
  }
}

void Batcher::run_alone(Request& request, const ShouldStop& should_stop) {
  std::unique_lock lock(mutex_);
  run_batch(std::array{&request}, should_stop, lock);
}

void Batcher::run_batch(std::span<Request* const> requests, const ShouldStop& should_stop,
                        std::unique_lock<std::mutex>& lock) {
  ++running_;
  lock.unlock();
  const auto cancel_if_asked = [&] {
    if (!should_stop()) return;
    for (Request* request : requests) request->cancelled = true;
  };
  try {
    cancel_if_asked();
    model_.run(requests, cancel_if_asked);
  } catch (const std::exception& error) {
    for (Request* request : requests) request->error.emplace(ErrorCode::kInternal, error.what());
  }
  lock.lock();
  --running_;
  if (!waiting_.empty()) waiting_.front()->wake.notify_one();
}

}  // namespace cameo::python

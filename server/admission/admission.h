#pragma once

#include <condition_variable>
#include <mutex>

#include "server/request/inference.h"

namespace cameo::server {

// The door: counts what comes in against the memory limit, and knows when all that came in has left.
class Admission {
 public:
  // Gives the inference its ticket, or throws.
  void admit(Inference& inference);

  void close();
  bool is_open() const { return open_; }

  // False if tickets are still out at the deadline.
  bool wait_until_empty(Time deadline);

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::atomic<bool> open_ = true;
  size_t tickets_ = 0;
};

}  // namespace cameo::server

#pragma once

#include <atomic>

#include "server/request/inference.h"

namespace cameo::server {

// Counts each inference against the memory limit, and knows whether any is still waiting for its reply to be sent.
class Admission {
 public:
  // Counts the inference and gives it its ticket. Throws if the memory limit leaves no room for it.
  void admit(Inference& inference);

  bool is_empty() const { return tickets_ == 0; }

 private:
  std::atomic<size_t> tickets_ = 0;
};

}  // namespace cameo::server

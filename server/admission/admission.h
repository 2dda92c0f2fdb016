#pragma once

#include <atomic>

#include "server/request/inference.h"

namespace cameo::server {

// Counts each inference against the memory limit, and knows whether any is still waiting for its reply to be sent.
class Admission {
 public:
  // Gives the inference its ticket, or throws.
  void admit(Inference& inference);

  bool is_empty() const { return tickets_ == 0; }

 private:
  std::atomic<size_t> tickets_ = 0;
};

}  // namespace cameo::server

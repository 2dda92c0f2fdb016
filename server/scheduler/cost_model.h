#pragma once

#include <algorithm>
#include <cstdint>

#include "server/options.h"

namespace cameo::server {

// Estimates what a batch of one model costs, in time on one core. The cost is one pass over the weights, which the
// batch's requests share, plus a part in proportion to their work. Only scheduling uses it, so it need only be about
// right.
class CostModel {
 public:
  explicit CostModel(int64_t weight_bytes) : pass_(weight_bytes / kBytesPerSecond) {}

  bool is_known() const { return work_ > 0; }
  Seconds pass() const { return pass_; }
  Seconds of_work(int64_t work) const { return is_known() ? spent_ * (work / work_) : Seconds(0); }
  Seconds of_batch(int64_t work) const { return pass_ + of_work(work); }

  // Returns the cost at the best rate seen so far. That is far below the usual cost if the cost depends on the data.
  Seconds at_best(int64_t work) const { return is_known() ? pass_ + best_rate_ * work : pass_; }

  void learn(int64_t work, Seconds cost) {
    // A model that only looks things up in its weights runs in less time than reading them all would take.
    pass_ = std::min(pass_, cost);
    const Seconds working = std::max(cost - pass_, cost * kLeastShareOfWork);
    spent_ = spent_ * kMemory + working;
    work_ = work_ * kMemory + work;
    best_rate_ = std::min(best_rate_, working / work);
  }

 private:
  static constexpr double kBytesPerSecond = 20e9;  // One core reads memory at this rate, as measured on Zen 5.
  static constexpr double kMemory = 0.9;           // With this decay, about the last ten batches count.
  static constexpr double kLeastShareOfWork = 0.1;

  Seconds pass_;
  Seconds spent_{0};
  double work_ = 0;
  Seconds best_rate_ = Seconds::max();
};

}  // namespace cameo::server

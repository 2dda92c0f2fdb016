#pragma once

#include <algorithm>
#include <optional>

#include "server/request/inference.h"

namespace cameo::server {

// Decides when a request that ran out of memory tries again. Other requests free their memory as they end, so it keeps
// trying while the server is busy. If it still fails after the server has been idle for a while, it will never fit.
class MemoryWait {
 public:
  static constexpr Seconds kPollInterval{0.02};

  // Notes that a try has failed. Returns false if the request should give up.
  bool begin(Time now) {
    first_failure_ = first_failure_.value_or(now);
    last_failure_ = last_busy_ = now;
    return !was_idle_long_ && now - *first_failure_ < kLongest;
  }

  // Returns whether it is time for the next try. A try may repeat much work, so each pause is twice the one before.
  bool is_over(Time now, bool is_server_idle) {
    if (!is_server_idle) last_busy_ = now;
    was_idle_long_ = now - last_busy_ >= kSettling;
    const Seconds pause =
        std::clamp<Seconds>(last_failure_ - first_failure_.value_or(now), kShortestPause, kLongestPause);
    return was_idle_long_ || now - last_failure_ >= pause;
  }

 private:
  static constexpr Seconds kShortestPause{0.05}, kLongestPause{5}, kLongest{60};

  // MemoryWatch takes almost this long to give memory that was freed outside the ledger back to it.
  static constexpr Seconds kSettling{0.3};

  std::optional<Time> first_failure_;
  Time last_failure_;
  Time last_busy_;
  bool was_idle_long_ = false;
};

}  // namespace cameo::server

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "server/request/inference.h"

namespace cameo::server {

// Decides when a request that ran out of memory tries again. Other requests free their memory as they end, so it keeps
// trying while the server is busy. If it still fails with the server all to itself, it will never fit.
//
// Only one request in the process tries again at a time, or two could take each other's memory forever. Its turn lasts
// until it fails again, or until this object is reset or destroyed.
class MemoryWait {
 public:
  static constexpr Seconds kPollInterval{0.02};

  // Notes that a try has failed. Returns false if the request should give up. `other_work` is a count that rises
  // whenever other requests are given work.
  bool begin(Time now, uint64_t other_work);

  // Returns whether it is time for the next try. A try may repeat much work, so each pause is twice the one before.
  bool is_over(Time now, bool is_server_idle, uint64_t other_work);

 private:
  struct EndTurn {
    void operator()(std::atomic<bool>* is_taken) const { *is_taken = false; }
  };

  std::optional<Time> first_failure_;
  Time last_failure_;
  Time last_busy_;
  std::optional<uint64_t> other_work_when_idle_;  // This is set if the present try began on an idle server.
  std::unique_ptr<std::atomic<bool>, EndTurn> turn_;
};

}  // namespace cameo::server

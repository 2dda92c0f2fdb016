#include "server/memory/memory_wait.h"

#include <algorithm>

namespace cameo::server {
namespace {

constexpr Seconds kShortestPause{0.05}, kLongestPause{5}, kLongestWait{60};

// MemoryWatch takes almost this long to give memory that was freed outside the ledger back to it.
constexpr Seconds kSettling{0.3};

std::atomic<bool> is_turn_taken = false;

}  // namespace

bool MemoryWait::begin(Time now, uint64_t other_work) {
  turn_.reset();
  first_failure_ = first_failure_.value_or(now);
  last_failure_ = last_busy_ = now;
  const bool was_alone = other_work_when_idle_ == other_work;
  return !was_alone && now - *first_failure_ < kLongestWait;
}

bool MemoryWait::is_over(Time now, bool is_server_idle, uint64_t other_work) {
  if (!is_server_idle || is_turn_taken) last_busy_ = now;
  const bool has_settled = now - last_busy_ >= kSettling;
  const Seconds pause =
      std::clamp<Seconds>(last_failure_ - first_failure_.value_or(now), kShortestPause, kLongestPause);
  if (!has_settled && now - last_failure_ < pause) return false;
  if (is_turn_taken.exchange(true)) return false;
  turn_.reset(&is_turn_taken);
  other_work_when_idle_ = has_settled ? std::optional(other_work) : std::nullopt;
  return true;
}

}  // namespace cameo::server

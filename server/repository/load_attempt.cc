#include "server/repository/load_attempt.h"

#include <algorithm>

#include "cameo/memory.h"

namespace cameo::server {

void LoadAttempt::note_failure(const Error& error, const LoadAttempt& before, uint64_t poll) {
  // A load that cannot fit takes memory from requests while it tries, so the waits double, up to 16 polls.
  constexpr int kMostDoublings = 4;
  failures_ = std::min(fingerprint_ == before.fingerprint_ ? before.failures_ : 0, kMostDoublings) + 1;
  const ErrorCode code = error.code();
  if (code == ErrorCode::kInvalidModel || code == ErrorCode::kInvalidInput || code == ErrorCode::kUnsupported) return;
  poll_to_repeat_ = poll + (uint64_t{1} << (failures_ - 1));
  if (code == ErrorCode::kResourceExhausted) memory_in_use_ = memory_in_use();
}

bool LoadAttempt::is_worth_repeating(uint64_t poll) const {
  return poll_to_repeat_ && (poll >= *poll_to_repeat_ || memory_in_use() < memory_in_use_);
}

}  // namespace cameo::server

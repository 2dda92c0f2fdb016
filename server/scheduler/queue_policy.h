#pragma once

#include <cstdint>
#include <map>

#include "server/options.h"

namespace cameo::server {

// These are the rules of one priority level. Zero means no limit.
struct LevelPolicy {
  size_t max_size = 0;
  Seconds timeout{0};
  bool request_may_shorten = false;
  bool delay_when_late = false;  // A request that times out moves behind the rest of its level, and is not refused.
};

struct QueuePolicy {
  size_t max_size = 1024;  // This limits all levels together.
  uint64_t levels = 0;
  uint64_t default_level = 0;
  LevelPolicy usual;
  std::map<uint64_t, LevelPolicy> special;

  uint64_t level_for(uint64_t priority) const { return priority == 0 || priority > levels ? default_level : priority; }

  const LevelPolicy& at(uint64_t level) const {
    const auto found = special.find(level);
    return found == special.end() ? usual : found->second;
  }
};

}  // namespace cameo::server

#pragma once

#include <cstddef>

#include "cameo/memory.h"

namespace cameo::server {

// Counts what an open connection or call costs even while it does nothing. Together they may take half of the memory
// limit, so that idle clients cannot leave the others without room to run.
class TransportMemory {
 public:
  TransportMemory() = default;
  TransportMemory(const TransportMemory&) = delete;
  ~TransportMemory() { release(); }

  // Replaces what this holds. Returns false, and holds nothing, if there is no room.
  bool try_reserve(size_t bytes);

  // Does the same for a client whose request has arrived. It is not idle, so it may use more than the half.
  bool try_reserve_for_work(size_t bytes);

  void release();

 private:
  MemoryReservation reservation_;
};

inline constexpr const char* kNoRoomForClient =
    "the memory limit leaves no room for another connection or call; close some, or raise --memory-limit";

}  // namespace cameo::server

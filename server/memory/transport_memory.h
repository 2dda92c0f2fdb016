#pragma once

#include <cstddef>

#include "cameo/memory.h"

namespace cameo::server {

// Counts the memory that an open connection or call takes even while it is idle. All of them together may take at most
// half of the memory limit, so that idle clients cannot leave the others without room to run.
class TransportMemory {
 public:
  TransportMemory() = default;
  TransportMemory(const TransportMemory&) = delete;
  ~TransportMemory() { release(); }

  // Replaces the reservation with one of `bytes`. Returns false, and holds nothing, if there is no room.
  bool try_reserve(size_t bytes);

  // Does the same for a client whose request has arrived. That client is not idle, so it may go past half of the limit.
  bool try_reserve_for_work(size_t bytes);

  void release();

 private:
  MemoryReservation reservation_;
};

inline constexpr const char* kNoRoomForClient =
    "the memory limit leaves no room for another connection or call; close some, or raise --memory-limit";

}  // namespace cameo::server

#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "cameo/memory.h"
#include "server/memory/eviction.h"

namespace cameo::server {

// A tally is a reservation that grows. It suits something whose final size is not known, such as a body that is still
// arriving.
class MemoryTally {
 public:
  // The first bytes are not counted here, because the fixed cost of the connection or the call includes them. So a
  // small request, such as a health call or an unload, still works when the memory has run out.
  static constexpr size_t kIncludedBytes = 8 << 10;

  // Both of these throw if the memory limit would be passed. Call them before allocating.
  void add(size_t bytes) { raise_to(bytes_ + bytes); }
  void raise_to(size_t bytes) {
    if (bytes > covered_) {
      const size_t more = std::max(bytes - covered_, kStepBytes);
      reservations_.push_back(with_eviction([more] { return MemoryReservation(more); }));
      covered_ += more;
    }
    bytes_ = std::max(bytes_, bytes);
  }

 private:
  static constexpr size_t kStepBytes = 16 << 10;

  size_t bytes_ = 0;
  size_t covered_ = kIncludedBytes;
  std::vector<MemoryReservation> reservations_;
};

}  // namespace cameo::server

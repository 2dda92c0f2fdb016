#pragma once

#include <cstddef>
#include <utility>

namespace cameo {

// One memory limit covers the whole process. Tensors, weights, arenas and state are all counted before they are
// allocated, and are refused with kResourceExhausted if they would pass it. The default is the container's limit, or
// else the machine's memory.
size_t memory_limit();
void set_memory_limit(size_t bytes);
size_t memory_in_use();

// Counts memory that is held elsewhere against the limit, for as long as the reservation lives. The constructor throws
// if the bytes would pass the limit.
class MemoryReservation {
 public:
  MemoryReservation() = default;
  explicit MemoryReservation(size_t bytes);
  MemoryReservation(MemoryReservation&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryReservation& operator=(MemoryReservation&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryReservation();

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace cameo

#include "server/memory/transport_memory.h"

#include <atomic>

#include "server/diagnostics/errors.h"

namespace cameo::server {
namespace {

std::atomic<size_t> bytes_of_all = 0;

}  // namespace

bool TransportMemory::try_reserve(size_t bytes) {
  release();
  if (bytes_of_all + bytes > memory_limit() / 2) return false;
  if (attempt([&] { reservation_ = MemoryReservation(bytes); })) return false;
  bytes_of_all += bytes;
  return true;
}

void TransportMemory::release() {
  if (reservation_.bytes() == 0) return;
  bytes_of_all -= reservation_.bytes();
  reservation_ = {};
}

}  // namespace cameo::server

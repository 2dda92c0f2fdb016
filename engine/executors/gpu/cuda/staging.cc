#include "staging.h"

#include <algorithm>
#include <cstring>

namespace cameo::gpu {
namespace {

// PCIe moves this in about 100 microseconds, so a copy's own delay of some 10 is small beside it.
constexpr size_t kHalfBytes = size_t{2} << 20;

}  // namespace

Staging::Staging(CUstream stream) : stream_(stream) {
  for (Half& half : halves_) {
    CALL(cuMemHostAlloc, half.memory.place(), kHalfBytes, 0);
    CALL(cuEventCreate, half.is_free.place(), CU_EVENT_DISABLE_TIMING);
  }
}

Staging::Half& Staging::half_at(size_t offset) { return halves_[offset / kHalfBytes % 2]; }

void Staging::upload(CUdeviceptr to, const std::byte* from, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kHalfBytes) {
    const Half& half = half_at(offset);
    const size_t size = std::min(kHalfBytes, bytes - offset);
    CALL(cuEventSynchronize, half.is_free);  // This returns at once if the event has never been recorded.
    std::memcpy(half.memory, from + offset, size);
    CALL(cuMemcpyHtoDAsync, to + offset, half.memory, size, stream_);
    CALL(cuEventRecord, half.is_free, stream_);
  }
  CALL(cuStreamSynchronize, stream_);
}

void Staging::download(std::byte* to, CUdeviceptr from, size_t bytes) {
  const auto request = [&](size_t offset) {
    if (offset >= bytes) return;
    CALL(cuMemcpyDtoHAsync, half_at(offset).memory, from + offset, std::min(kHalfBytes, bytes - offset), stream_);
    CALL(cuEventRecord, half_at(offset).is_free, stream_);
  };
  request(0);
  for (size_t offset = 0; offset < bytes; offset += kHalfBytes) {
    request(offset + kHalfBytes);
    CALL(cuEventSynchronize, half_at(offset).is_free);
    std::memcpy(to + offset, half_at(offset).memory, std::min(kHalfBytes, bytes - offset));
  }
}

}  // namespace cameo::gpu

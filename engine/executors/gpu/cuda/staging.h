#pragma once

#include "calls.h"

namespace cameo::gpu {

// Copies through pinned memory, which the GPU can reach by itself. While the GPU works on one half, the host fills or
// empties the other.
class Staging {
 public:
  explicit Staging(CUstream stream);

  void upload(CUdeviceptr to, const std::byte* from, size_t bytes);
  void download(std::byte* to, CUdeviceptr from, size_t bytes);

 private:
  struct Half {
    Owned<void*, cuMemFreeHost> memory;
    Owned<CUevent, cuEventDestroy> is_free;
  };

  Half& half_at(size_t offset);

  CUstream stream_;
  std::array<Half, 2> halves_;
};

}  // namespace cameo::gpu

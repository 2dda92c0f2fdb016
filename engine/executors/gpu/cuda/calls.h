#pragma once

#include <cuda.h>

#include "../driver.h"

// Calls a function of any of NVIDIA's libraries, and throws unless it succeeds. Each has an overload of check().
#define CALL(function, ...) check(function(__VA_ARGS__), #function)

namespace cameo::gpu {

inline void check(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  if (cuGetErrorString(status, &text) != CUDA_SUCCESS) text = "an unknown error";
  fail(status == CUDA_ERROR_OUT_OF_MEMORY ? CAMEO_OUT_OF_MEMORY : CAMEO_FAILED, "{}: {}", function, text);
}

// Owns one of a library's handles.
template <typename Handle, auto kDestroy>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() {
    if (handle_) kDestroy(handle_);  // This fails only for a device that is already lost.
  }

  operator Handle() const { return handle_; }

  // Returns the address to pass to the call that creates the handle.
  Handle* place() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

// A workspace is device memory that a library may use for the length of a call.
struct Workspace {
  void* data;
  size_t bytes;
};

// Returns the entry for a key. The cache is cleared when it is full, so that it stays bounded whatever shapes clients
// send.
template <typename Map>
typename Map::mapped_type& cached(Map& map, const typename Map::key_type& key) {
  constexpr size_t kMostEntries = 4096;
  if (map.size() >= kMostEntries && !map.contains(key)) map.clear();
  return map[key];
}

}  // namespace cameo::gpu

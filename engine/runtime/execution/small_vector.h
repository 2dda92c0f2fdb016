#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

namespace cameo {

template <size_t kBytes>
struct StackMemory {
  alignas(std::max_align_t) std::byte bytes[kBytes];
  std::pmr::monotonic_buffer_resource resource{bytes, kBytes};
};

// A SmallVector lies on the stack for up to kInline elements, so that an ordinary run allocates nothing.
template <typename T, size_t kInline = 32>
class SmallVector : private StackMemory<kInline * sizeof(T)>, public std::pmr::vector<T> {
 public:
  explicit SmallVector(size_t capacity) : std::pmr::vector<T>(&this->resource) { this->reserve(capacity); }
};

}  // namespace cameo

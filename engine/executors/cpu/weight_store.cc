#include "engine/executors/cpu/weight_store.h"

#include <algorithm>

#include "ops/resources/allocate.h"

namespace cameo::cpu {

std::shared_ptr<std::byte> WeightStore::allocate(size_t bytes) {
  // Blocks grow with the model, so that a small one stays small and little of the last block is wasted.
  constexpr size_t kLargestBlock = size_t{32} << 20;
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  total_ += bytes;
  if (bytes > kLargestBlock / 2) return allocate_pages(bytes);
  if (!block_ || used_ + bytes > capacity_) {
    capacity_ = std::min(total_, kLargestBlock);
    block_ = allocate_pages(capacity_);
    used_ = 0;
  }
  used_ += bytes;
  return {block_, block_.get() + used_ - bytes};
}

}  // namespace cameo::cpu

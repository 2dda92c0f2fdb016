#pragma once

#include <cstddef>
#include <memory>

namespace cameo::cpu {

// Lays the packed weights of one plan end to end, in the order in which they are read. They then lie on huge pages, and
// a kernel that prefetches past the end of its own weights fetches those of the next.
class WeightStore {
 public:
  explicit WeightStore(bool may_round) : may_round_(may_round) {}

  // Returns whether the user has allowed products in bfloat16.
  bool may_round() const { return may_round_; }

  // Returns memory that is zeroed and aligned.
  std::shared_ptr<std::byte> allocate(size_t bytes);

 private:
  bool may_round_;
  std::shared_ptr<std::byte> block_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace cameo::cpu

#include "cameo/tensor.h"

#include <gtest/gtest.h>

#include "cameo/error.h"
#include "cameo/memory.h"
#include "ops/tensors/view.h"

namespace cameo {
namespace {

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THROW(Tensor(DType::kFloat32, {2, -1}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, std::vector<int64_t>(kMaxRank + 1, 1)), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {6}).reshaped({4}), Error);
}

TEST(Tensor, CountsAgainstTheMemoryLimitWhileItLives) {
  const size_t limit = memory_limit(), before = memory_in_use();
  set_memory_limit(before + 6000);
  {
    const Tensor first(DType::kFloat32, {1000});
    EXPECT_EQ(memory_in_use(), before + 4000);
    EXPECT_THROW(Tensor(DType::kFloat32, {1000}), Error);
  }
  EXPECT_EQ(memory_in_use(), before);
  set_memory_limit(limit);
}

TEST(View, CopyFollowsAnyStrides) {
  Tensor from = Tensor::of<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6}), to(DType::kInt32, {2, 3, 2});
  // Transposed, with its new rows reversed, and repeated.
  const std::vector<int64_t> shape{3, 2}, strides{-1, 3};
  PerAxis room;
  copy({DType::kInt32, from.data() + 2 * sizeof(int32_t), shape, strides}, view_of(to, room));
  EXPECT_EQ(std::vector(to.values<int32_t>().begin(), to.values<int32_t>().end()),
            (std::vector{3, 6, 2, 5, 1, 4, 3, 6, 2, 5, 1, 4}));
}

}  // namespace
}  // namespace cameo

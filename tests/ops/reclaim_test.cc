#include "cameo/reclaim.h"

#include <gtest/gtest.h>

#include "cameo/error.h"
#include "cameo/memory.h"

namespace cameo {
namespace {

struct Cache {
  Reclaimable::Cost cost;
  MemoryReservation memory{1000};
  Reclaimable reclaimable{cost, [this] { return std::exchange(memory, {}).bytes() > 0; }};
};

TEST(Reclaim, GivesBackCheapMemoryFirstAndNoMoreThanIsNeeded) {
  while (reclaim_one()) continue;
  const size_t limit = memory_limit();
  set_memory_limit(memory_in_use() + 2000);
  {
    Cache plan{Reclaimable::Cost::kExpensive}, arena{Reclaimable::Cost::kCheap};
    const MemoryReservation first(1000);
    EXPECT_EQ(arena.memory.bytes(), 0);
    EXPECT_EQ(plan.memory.bytes(), 1000);
    const MemoryReservation second(1000);
    EXPECT_EQ(plan.memory.bytes(), 0);
    EXPECT_THROW(MemoryReservation(1), Error);
  }
  set_memory_limit(limit);
}

}  // namespace
}  // namespace cameo

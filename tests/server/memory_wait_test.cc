#include "server/memory/memory_wait.h"

#include <gtest/gtest.h>

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

constexpr Time kStart = Time() + 1h;
constexpr bool kIdle = true, kBusy = false;

TEST(MemoryWait, GivesUpWhenItFailsWithTheServerToItself) {
  MemoryWait wait;
  ASSERT_TRUE(wait.begin(kStart, 7));
  EXPECT_FALSE(wait.is_over(kStart + 10ms, kIdle, 7));
  ASSERT_TRUE(wait.is_over(kStart + 1s, kIdle, 7));
  EXPECT_FALSE(wait.begin(kStart + 2s, 7));
}

TEST(MemoryWait, GoesOnIfOtherWorkCameDuringTheTry) {
  MemoryWait wait;
  ASSERT_TRUE(wait.begin(kStart, 7));
  ASSERT_TRUE(wait.is_over(kStart + 1s, kIdle, 7));
  EXPECT_TRUE(wait.begin(kStart + 2s, 8));
}

TEST(MemoryWait, GoesOnForAMinuteOnABusyServer) {
  MemoryWait wait;
  ASSERT_TRUE(wait.begin(kStart, 7));
  ASSERT_TRUE(wait.is_over(kStart + 1s, kBusy, 7));
  ASSERT_TRUE(wait.begin(kStart + 59s, 7));
  ASSERT_TRUE(wait.is_over(kStart + 65s, kBusy, 7));
  EXPECT_FALSE(wait.begin(kStart + 66s, 7));
}

TEST(MemoryWait, OneRequestTriesAtATime) {
  MemoryWait first, second;
  ASSERT_TRUE(first.begin(kStart, 0));
  ASSERT_TRUE(second.begin(kStart, 0));
  ASSERT_TRUE(first.is_over(kStart + 1s, kIdle, 0));
  EXPECT_FALSE(second.is_over(kStart + 1s, kIdle, 0));

  // The first has made a token. The server was not idle during its turn, so the second's try is not its last.
  first = {};
  ASSERT_TRUE(second.is_over(kStart + 1100ms, kIdle, 0));
  ASSERT_TRUE(first.begin(kStart + 1100ms, 0));
  EXPECT_FALSE(first.is_over(kStart + 2s, kIdle, 0));
  EXPECT_TRUE(second.begin(kStart + 2s, 0));
  EXPECT_TRUE(first.is_over(kStart + 2s, kIdle, 0));
}

}  // namespace
}  // namespace cameo::server

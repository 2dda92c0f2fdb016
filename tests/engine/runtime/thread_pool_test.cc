#include "engine/runtime/threads/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

#include "ops/resources/stop.h"

namespace cameo::tests {
namespace {

TEST(ThreadPool, EveryTileIsDoneOnceWhileManyRunsShareThePool) {
  constexpr int kThreads = 3, kRuns = 8;
  ThreadPool pool(kThreads);
  std::atomic<int> faults = 0;
  std::latch finished(kRuns);
  for (int run = 0; run < kRuns; ++run) {
    pool.submit([&] {
      PoolTeam team(pool, kThreads);
      for (int tiles = 0; tiles < 200; ++tiles) {
        std::vector<std::atomic<int>> visits(tiles), at_work(kThreads);
        team.parallel_for(tiles, [&](int64_t tile, int worker) {
          faults += at_work.at(worker)++;
          ++visits[tile];
          --at_work[worker];
        });
        for (const std::atomic<int>& count : visits) faults += count != 1;
      }
      finished.count_down();
    });
  }
  finished.wait();
  EXPECT_EQ(faults, 0);
}

TEST(ThreadPool, ALoneRunIsHelped) {
  ThreadPool pool(2);
  PoolTeam team(pool, 2);
  std::atomic<bool> helped = false;
  team.parallel_for(30'000, [&](int64_t, int worker) {
    if (worker != 0) helped = true;
    if (!helped) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_TRUE(helped);
}

TEST(ThreadPool, AStopEndsTheTilesOnEveryThread) {
  ThreadPool pool(2);
  PoolTeam team(pool, 2);
  std::atomic<int> begun = 0;
  const auto stop_once_both_work = [&] {
    if (begun >= 2) throw Stopped{{ErrorCode::kCancelled, ""}};
  };
  const StopScope scope{StopToken(&stop_once_both_work)};
  const auto endless_tile = [&](int64_t, int) {
    for (++begun; true; checkpoint(1000)) std::this_thread::yield();
  };
  EXPECT_THROW(team.parallel_for(1000, endless_tile), Stopped);
  EXPECT_EQ(begun, 2);
}

}  // namespace
}  // namespace cameo::tests

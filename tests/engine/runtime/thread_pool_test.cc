#include "engine/runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

namespace cameo::tests {
namespace {

TEST(ThreadPool, EveryTileIsDoneOnceWhileManyRunsShareThePool) {
  constexpr int kThreads = 3, kRuns = 8;
  ThreadPool pool(kThreads);
  std::atomic<int> faults = 0;
  std::latch finished(kRuns);
  for (int run = 0; run < kRuns; ++run) {
    pool.submit([&] {
      const std::function<void()> no_pause;
      PoolTeam team(pool, kThreads, no_pause);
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
  const std::function<void()> no_pause;
  PoolTeam team(pool, 2, no_pause);
  std::atomic<bool> helped = false;
  team.parallel_for(30'000, [&](int64_t, int worker) {
    if (worker != 0) helped = true;
    if (!helped) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_TRUE(helped);
}

}  // namespace
}  // namespace cameo::tests

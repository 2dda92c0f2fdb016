#pragma once

#include <functional>
#include <memory>

#include "engine/compiler/interface/team.h"

namespace cameo {

// Runs all models on one oneTBB arena. A thread is either busy with a run of its own, or helping with the tiles of
// other runs. Helpers spin between steps, since waking a thread costs more than many steps do. They leave as soon as a
// run needs their core, or when there has been nothing to do for a moment.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const;
  void submit(std::function<void()> task);
  void resume_after_fork();

 private:
  friend class PoolTeam;
  class State;
  std::unique_ptr<State> state_;
};

// A PoolTeam is the calling thread and whichever of the pool's threads are free, for the length of one run.
class PoolTeam final : public Team {
 public:
  PoolTeam(ThreadPool& pool, int size);
  PoolTeam(const PoolTeam&) = delete;
  ~PoolTeam() override;

  int size() const override { return size_; }
  void parallel_for(int64_t tiles, TileWork work) override;

 private:
  ThreadPool::State& pool_;
  int size_;
  bool counted_here_;
};

}  // namespace cameo

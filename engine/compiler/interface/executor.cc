#include "engine/compiler/interface/executor.h"

#include <algorithm>

#include "engine/compiler/interface/one_thread.h"

namespace cameo {

void Kernel::run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const {
  const auto attempt = [&](size_t i, Team& own_team) {
    try {
      const StopScope scope(calls[i].stop ? calls[i].stop : this_thread_checkpoints.stop);
      run_one(calls[i], own_team);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  };
  // Small requests split badly among threads, so each runs on one thread if there are enough to keep all busy.
  constexpr int64_t kSmall = 16 << 10;
  const auto is_small = [](const Call& call) { return !call.out.empty() && call.out[0].size() <= kSmall; };
  if (team.size() > 1 && std::ssize(calls) >= team.size() && std::ranges::all_of(calls, is_small)) {
    return team.parallel_for(std::ssize(calls), [&](int64_t i, int) {
      OneThread alone;
      attempt(i, alone);
    });
  }
  for (size_t i = 0; i < calls.size(); ++i) attempt(i, team);
}

const Executor* executor_for(const Node& node, const Executors& executors) {
  for (const Executor* executor : executors) {
    if (executor->takes(node)) return executor;
  }
  return nullptr;
}

}  // namespace cameo

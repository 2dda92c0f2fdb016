#include "engine/executors/executor.h"

#include <algorithm>

#include "engine/executors/cpu/cpu.h"
#include "engine/executors/one_thread.h"
#include "engine/executors/reference/reference.h"
#include "ops/fail.h"

namespace cameo {

void Kernel::run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const {
  const auto attempt = [&](size_t i, Team& own_team) {
    try {
      run_one(calls[i], own_team);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  };
  // Small requests split badly, so each takes one thread if there are enough of them.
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

std::vector<const Executor*> executors_for(const std::string& device) {
  const std::vector<const Executor*> all{&cpu_executor(), &reference_executor()};
  std::string names;
  for (auto executor = all.begin(); executor != all.end(); ++executor) {
    if ((*executor)->name() == device) return {executor, all.end()};
    names.append(names.empty() ? "" : ", ").append((*executor)->name());
  }
  fail(ErrorCode::kUnsupported, "there is no device '{}'; choose one of: {}", device, names);
}

}  // namespace cameo

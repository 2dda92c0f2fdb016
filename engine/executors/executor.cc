#include "engine/executors/executor.h"

#include "engine/executors/cpu/cpu.h"
#include "engine/executors/reference/reference.h"
#include "ops/fail.h"

namespace cameo {

void Kernel::run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const {
  for (size_t i = 0; i < calls.size(); ++i) {
    try {
      run_one(calls[i], team);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  }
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

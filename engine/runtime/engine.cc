#include "cameo/engine.h"

#include <sched.h>

#include <algorithm>
#include <cmath>

#include "engine/executors/cpu/instruction_sets.h"
#include "engine/runtime/threads/thread_pool.h"
#include "ops/fail.h"
#include "ops/resources/container_limits.h"

namespace cameo {
namespace {

constexpr int kMaxThreads = 1024;

int usable_cpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : kMaxThreads;
  // The quota is rounded down, because threads that spin past it are all throttled at once.
  return std::clamp(static_cast<int>(std::floor(read_container_limits().cpus.value_or(cpus))), 1, cpus);
}

}  // namespace

std::string_view version() { return CAMEO_VERSION; }

void limit_simd(std::string_view name) { cpu::limit_instruction_set(name); }

Engine::Engine(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail(ErrorCode::kInvalidInput, "cannot use {} threads; the limit is from 1 to {}, or 0 for one on each CPU",
         threads, kMaxThreads);
  }
  pool_ = std::make_unique<ThreadPool>(threads > 0 ? threads : usable_cpus());
}

Engine::~Engine() = default;

int Engine::threads() const { return pool_->threads(); }

void Engine::submit(std::function<void()> task) { pool_->submit(std::move(task)); }

void Engine::resume_after_fork() { pool_->resume_after_fork(); }

}  // namespace cameo

#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace cameo {

class ThreadPool;

std::string_view version();

// Limits the instruction set for models that are loaded after this call. The name is "avx512", "avx2", "neon" or
// "scalar".
void limit_simd(std::string_view name);

// Owns the threads that models run on. One engine serves any number of models, and must outlive them.
class Engine {
 public:
  // If `threads` is 0, the engine takes as many threads as the CPU affinity and the container's quota allow.
  explicit Engine(int threads = 0);

  // Waits for the submitted tasks.
  ~Engine();

  int threads() const;

  // Runs `task`, which must not throw, on one of the engine's threads, and returns at once. A thread that is only
  // helping another run stops helping and takes the task. A lone run therefore has every core, and many runs have one
  // each.
  void submit(std::function<void()> task);

  // A child of fork() has none of its parent's threads. It must call this before it uses or destroys the engine or its
  // models, and may use them only if no load or run was under way at the fork. It cannot make a new engine.
  void resume_after_fork();

 private:
  friend class Model;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace cameo

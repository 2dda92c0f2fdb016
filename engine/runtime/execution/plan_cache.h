#pragma once

#include <list>
#include <mutex>

#include "cameo/model.h"
#include "cameo/reclaim.h"
#include "engine/compiler/compile.h"
#include "engine/runtime/threads/thread_pool.h"

namespace cameo {

class Executable;
class Frame;
class Profiler;

// A tensor's spare room along one axis. Such a tensor is not dense: its strides are those of the larger shape.
struct Capacity {
  int axis = -1;  // none
  int64_t length = 0;
  const Device* device = nullptr;  // where the tensor lies, with or without spare room, if not on the host
};

// Throws Stopped if the request was cancelled or preempted, or is past its deadline.
struct RequestStop {
  const Request* request = nullptr;
  void operator()() const;
};

// One request's passage through a plans.
struct Invocation {
  std::span<const Tensor* const> inputs;  // null for one that was left out
  RequestStop stop;
  Tensors outputs;
  std::exception_ptr error;

  // Both are empty, unless the caller keeps caches between requests and so allows them spare room.
  std::span<const Capacity> input_capacities;
  std::span<Capacity> output_capacities;
};

using Invocations = std::span<Invocation* const>;

// What the invocations of one run share.
struct RunContext {
  PoolTeam& team;
  Profiler* profiler = nullptr;
};

// A subgraph and the plans compiled from it. Nearly all requests take the main plan, which is compiled ahead for the
// declared types. One that does not fit it, or breaks a guard, gets a plan that assumes less.
class PlanCache {
 public:
  PlanCache(std::shared_ptr<const Subgraph> source, CompileOptions options);
  ~PlanCache();

  // Throws if the subgraph cannot be built for its declared types.
  void compile_ahead();

  // Lets go of the source, and the weights that only it needs, if every request that has the declared types and gives
  // no optional input is sure to fit the main plan.
  void drop_source_if_unneeded();

  // Runs in lock step those that share a plan. Never throws: each gets its outputs or its error.
  void run(Invocations invocations, RunContext& context) const;

  // A plan, with a frame of it that is bound to the inputs.
  struct Binding {
    std::shared_ptr<const Executable> executable;
    std::unique_ptr<Frame> frame;
  };
  Binding bind(std::span<const Tensor* const> inputs) const;

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const Executable>>>;

  bool drop_idle_plan() const;
  std::shared_ptr<const Executable> find(const std::string& key) const;
  std::shared_ptr<const Executable> plan_for(const std::vector<Parameter>& parameters,
                                             std::span<const Tensor* const> inputs) const;

  std::shared_ptr<const Subgraph> source_;
  CompileOptions options_;
  std::shared_ptr<Executable> main_;

  mutable std::mutex mutex_;  // Nothing may be allocated under it, because a reclaim takes it.
  mutable Entries others_;    // The most recently used comes first.
  Reclaimable reclaimable_{Reclaimable::Cost::kExpensive, [this] { return drop_idle_plan(); }};
};

}  // namespace cameo

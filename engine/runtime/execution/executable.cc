#include "engine/runtime/execution/executable.h"

#include <algorithm>

#include "engine/runtime/execution/control_flow.h"
#include "engine/runtime/execution/profiler.h"
#include "engine/runtime/execution/small_vector.h"
#include "engine/runtime/state/kv_cache.h"
#include "ops/fail.h"

namespace cameo {
namespace {

using Runner = Executable::Runner;

constexpr size_t kMaxIdleFrames = 64;

void record_failure(Runner& runner, const std::exception_ptr& error, const std::string& origin) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& cause) {
    // The model has loaded, so a rule that is broken now is broken by the request.
    const Error placed = origin.empty() ? cause : cause.within(origin);
    runner.invocation->error = std::make_exception_ptr(
        cause.code() == ErrorCode::kInvalidModel ? Error(ErrorCode::kInvalidInput, placed.what()) : placed);
  } catch (...) {
    runner.invocation->error = error;
  }
}

bool is_stopped(const Call& call) {
  try {
    call.stop.check();
    return false;
  } catch (const Stopped&) {
    return true;
  }
}

// Returns the operands for a step that has a kernel, once any cache that it extends lies where it may be written.
const Call* prepare_call(const Plan& plan, int index, Runner& runner) {
  const Call* call = runner.frame->prepare_call(index);
  const bool has_moved = call && place_rows(plan, plan.steps[index], *call, *runner.invocation, *runner.frame);
  return has_moved ? runner.frame->prepare_call(index) : call;
}

// Calls `action` for each runner that has not failed, and blames `origin` for what it throws.
template <typename Action>
void for_each_live(std::span<Runner> runners, const std::string& origin, const Action& action) {
  for (Runner& runner : runners) {
    if (runner.invocation->error) continue;
    try {
      const StopScope scope{StopToken(&runner.invocation->stop)};
      action(runner);
    } catch (...) {
      record_failure(runner, std::current_exception(), origin);
    }
  }
}

}  // namespace

Executable::Executable(CompiledGraph compiled, const CompileOptions& options)
    : near_misses_(std::move(compiled.near_misses)),
      constants_(std::move(compiled.constants)),
      plan_(std::move(compiled.plan)),
      schedule_(plan_) {
  CompileOptions inner = options;
  inner.target.state.clear();
  for (const Step& step : plan_.steps) {
    inner.target.is_in_loop = options.target.is_in_loop || step.op.as<Loop>();
    for (const std::shared_ptr<const Subgraph>& subgraph : subgraphs_of(step.op)) {
      PlanCache& plans = *(inner_plans_[subgraph.get()] = std::make_unique<PlanCache>(subgraph, inner));
      try {
        plans.compile_ahead();
      } catch (const Error& error) {
        // An invalid subgraph is an error only for a request that reaches it.
        if (error.code() != ErrorCode::kInvalidModel) throw;
      }
    }
  }
  idle_frames_.reserve(kMaxIdleFrames);
  reclaimable_.emplace(Reclaimable::Cost::kCheap, [this] { return schedule_.pool->free_one() || take_idle_frame(); });
}

std::unique_ptr<Frame> Executable::take_idle_frame() const {
  const std::scoped_lock lock(mutex_);
  if (idle_frames_.empty()) return nullptr;
  std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
  idle_frames_.pop_back();
  return frame;
}

std::unique_ptr<Frame> Executable::bind(std::span<const Tensor* const> inputs) const {
  std::unique_ptr<Frame> frame = take_idle_frame();
  if (!frame) frame = std::make_unique<Frame>(schedule_);
  if (frame->bind(inputs)) return frame;
  release(std::move(frame));
  return nullptr;
}

void Executable::release(std::unique_ptr<Frame> frame) const {
  frame->clear();
  const std::scoped_lock lock(mutex_);
  if (idle_frames_.size() < kMaxIdleFrames) idle_frames_.push_back(std::move(frame));
}

void Executable::run(std::span<Runner> runners, RunContext& context) const {
  const std::string no_origin;
  for_each_live(runners, no_origin, [&](Runner& runner) {
    runner.frame->select_steps(runner.invocation->wanted);
    bind_inputs(plan_, *runner.invocation, *runner.frame);
    start_segment(0, runner);
  });

  const auto has_failed = [](const Runner& runner) { return runner.invocation->error != nullptr; };
  for (int index = 0; index < plan_.steps.size() && !std::all_of(runners.begin(), runners.end(), has_failed); ++index) {
    const Step& step = plan_.steps[index];
    check_now();
    for_each_live(runners, no_origin, [](Runner& runner) { runner.invocation->stop(); });
    if (context.profiler) context.profiler->start_step();
    if (step.device_segment_end > 0) {
      const int end = context.profiler ? index + 1 : step.device_segment_end;
      index = run_on_device(index, end, runners) - 1;
    } else {
      step.kernel ? run_kernel(index, runners, context) : run_on_tensors(index, runners, context);
    }
    for_each_live(runners, no_origin, [&](Runner& runner) {
      if (context.profiler) context.profiler->finish_step(step, runner.frame->symbols());
      runner.frame->finish_step(index);
      if (step.binds_symbols && runner.frame->needs(index)) start_segment(step.segment + 1, runner);
    });
  }

  for_each_live(runners, no_origin, [&](Runner& runner) { collect_outputs(plan_, *runner.frame, *runner.invocation); });
  // The frames are released in reverse, so that the next run finds its first frame on top.
  for (auto runner = runners.rbegin(); runner != runners.rend(); ++runner) release(std::move(runner->frame));
  schedule_.pool->finish_run();
}

void Executable::start_segment(int segment, Runner& runner) const {
  if (segment > 0) runner.frame->check_stage(segment);  // The length of a cache may follow from this stage's symbols.
  place_caches(plan_, segment, *runner.invocation, *runner.frame);
  runner.frame->start_segment(segment);
}

void Executable::run_kernel(int index, std::span<Runner> runners, RunContext& context) const {
  const Step& step = plan_.steps[index];
  SmallVector<Call> calls(runners.size());
  SmallVector<Runner*> callers(runners.size());
  for_each_live(runners, step.origin, [&](Runner& runner) {
    const Call* call = prepare_call(plan_, index, runner);
    if (!call) return;
    calls.emplace_back(*call).stop = StopToken(&runner.invocation->stop);
    callers.push_back(&runner);
  });
  if (calls.empty()) return;
  SmallVector<std::exception_ptr> errors(calls.size());
  errors.resize(calls.size());
  const auto stop_if_all_are_stopped = [&] {
    if (std::ranges::all_of(calls, is_stopped)) calls.front().stop.check();
  };
  try {
    const StopScope scope{calls.size() == 1 ? calls.front().stop : StopToken(&stop_if_all_are_stopped)};
    step.kernel->run(calls, errors, context.team);
  } catch (...) {
    // Each request that is stopped gets its own reason.
    for (Runner* caller : callers) {
      for_each_live({caller, 1}, step.origin, [error = std::current_exception()](Runner& runner) {
        runner.invocation->stop();
        std::rethrow_exception(error);
      });
    }
    return;
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    if (errors[i]) record_failure(*callers[i], errors[i], step.origin);
  }
}

// Returns the index of the first step that it has not run. A device cannot be stopped once it has its calls, so it gets
// no more at a time than a GPU works through in some milliseconds.
int Executable::run_on_device(int first, int end, std::span<Runner> runners) const {
  constexpr int64_t kElementsAtOnce = int64_t{1} << 30;
  const std::span<const Step> steps = std::span(plan_.steps).subspan(first, end - first);
  std::vector<DeviceExecutor::Segment> segments(runners.size());
  const auto segment_of = [&](const Runner& runner) -> DeviceExecutor::Segment& {
    return segments[&runner - runners.data()];
  };
  int64_t elements = 0;
  for (int index = first; index < end; ++index) {
    const Step& step = plan_.steps[index];
    for_each_live(runners, step.origin, [&](Runner& runner) {
      const Call* call = prepare_call(plan_, index, runner);
      if (!call) return;
      segment_of(runner).calls.emplace_back(step.kernel.get(), *call);
      for (const View& input : call->in) elements += std::min(input.size(), kElementsAtOnce);
    });
    if (elements >= kElementsAtOnce) end = index + 1;
  }
  for (const Runner& runner : runners) {
    if (runner.invocation->error) segment_of(runner).calls.clear();
  }
  static_cast<const DeviceExecutor*>(steps[0].executor)->run(segments);
  for (Runner& runner : runners) {
    if (const DeviceExecutor::Segment& segment = segment_of(runner); segment.error) {
      const Kernel* failed = segment.calls[segment.failed_call].first;
      const auto step = std::ranges::find(steps, failed, [](const Step& other) { return other.kernel.get(); });
      record_failure(runner, segment.error, step->origin);
    }
    for (int index = first; index < end; ++index) runner.frame->finish_step(index);
  }
  return end;
}

void Executable::run_on_tensors(int index, std::span<Runner> runners, RunContext& context) const {
  const Step& step = plan_.steps[index];
  if (step.op.form() == Op::Form::kProduced) {
    return for_each_live(runners, step.origin, [&](Runner& runner) {
      if (runner.frame->needs(index)) runner.frame->set_results(index, step.op.produce(runner.frame->arguments(index)));
    });
  }
  std::vector<ControlCall> calls;
  for_each_live(runners, step.origin, [&](Runner& runner) {
    if (runner.frame->needs(index))
      calls.push_back({runner.invocation->stop, runner.frame->symbols(), runner.frame->arguments(index)});
  });
  std::vector<const PlanCache*> inner_plans;
  for (const auto& subgraph : subgraphs_of(step.op)) inner_plans.push_back(inner_plans_.at(subgraph.get()).get());
  run_control_flow(step.op, inner_plans, calls, context);

  auto call = calls.begin();
  for_each_live(runners, step.op.as<Deferred>() ? "" : step.origin, [&](Runner& runner) {
    if (!runner.frame->needs(index)) return;
    ControlCall& done = *call++;
    if (done.error) std::rethrow_exception(done.error);
    runner.frame->set_results(index, std::move(done.results));
  });
}

}  // namespace cameo

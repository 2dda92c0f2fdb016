#include "engine/runtime/execution/control_flow.h"

#include <algorithm>

#include "engine/runtime/execution/executable.h"
#include "engine/runtime/execution/small_vector.h"
#include "ops/fail.h"
#include "ops/primitives/sequences.h"

namespace cameo {
namespace {

using Calls = std::vector<ControlCall*>;

// Runs the subgraph on each call's arguments, leaving out the first `skipped` of them.
void invoke(const PlanCache& plans, const Calls& calls, size_t skipped, RunContext& context) {
  if (calls.empty()) return;
  // These lists are made on every trip of a loop, so they avoid the heap.
  SmallVector<const Tensor*, 32> inputs(calls.size() * calls[0]->arguments.size());
  SmallVector<Invocation> invocations(calls.size());
  SmallVector<Invocation*> list(calls.size());
  for (ControlCall* call : calls) {
    const size_t first = inputs.size();
    for (const Tensor& argument : std::span(call->arguments).subspan(skipped)) inputs.push_back(&argument);
    invocations.push_back({std::span(inputs).subspan(first), call->stop});
    list.push_back(&invocations.back());
  }
  plans.run(list, context);
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i]->results = std::move(invocations[i].outputs);
    calls[i]->error = invocations[i].error;
  }
}

template <typename T>
T only_element(const Tensor& tensor, const char* role) {
  if (tensor.size() != 1) fail(ErrorCode::kInvalidInput, "the {} has {} elements, not one", role, tensor.size());
  return tensor.cast(dtype_of<T>()).template values<T>()[0];
}

// Runs `action` unless the call has already failed. An exception from it becomes the call's error.
template <typename Action>
void attempt(ControlCall& call, Action action) {
  try {
    const StopScope scope{StopToken(&call.stop)};
    if (!call.error) action();
  } catch (...) {
    call.error = std::current_exception();
  }
}

void run_if(const PlanCache& then, const PlanCache& otherwise, const Calls& calls, RunContext& context) {
  Calls taken, not_taken;
  for (ControlCall* call : calls) {
    attempt(*call, [&] { (only_element<bool>(call->arguments[0], "condition") ? taken : not_taken).push_back(call); });
  }
  invoke(then, taken, 1, context);
  invoke(otherwise, not_taken, 1, context);
}

// Collects one scan output from every trip, along a new first axis. Its store is a tensor that grows by doubling, so
// that the ledger counts all of it.
class Stack {
 public:
  void push(const Tensor& item) {
    expect(!is_container(item.dtype()), "a scan output must be a tensor, not {}", name_of(item.dtype()));
    if (count_ == 0) item_ = item;
    if (item.dtype() != item_.dtype() || item.shape() != item_.shape()) {
      fail(ErrorCode::kInvalidInput, "a scan output changed from {} to {} in trip {}", to_string(Type::of(item_)),
           to_string(Type::of(item)), count_);
    }
    const int64_t used = count_++ * item.size();
    if (!store_ || used + item.size() > store_.size()) {
      Tensor larger(item.dtype(), {2 * used + item.size()});
      copy_elements(item.dtype(), store_.data(), 1, larger.data(), 1, used);
      store_ = std::move(larger);
    }
    copy_elements(item.dtype(), item.data(), 1, store_.data() + used * size_of(item.dtype()), 1, item.size());
  }

  // If no trip has run, the other axes take their sizes from `type`, as far as those are known.
  Tensor result(const Type& type, Ints symbols) const {
    std::vector<int64_t> shape = item_.shape();
    shape.insert(shape.begin(), count_);
    if (count_ > 0) return Tensor::wrap(item_.dtype(), shape, store_.data(), store_.owner());
    const int late = type.ranked ? type.shape[0].stage() : 0;
    for (int axis = 1; axis < type.rank(); ++axis) {
      shape.push_back(type.shape[axis].stage() < late ? type.shape[axis].evaluate(symbols) : 0);
    }
    return {type.dtype == DType::kUndefined ? DType::kFloat32 : type.dtype, shape};
  }

 private:
  Tensor item_;
  Tensor store_;
  int64_t count_ = 0;
};

// Runs one request's Loop. The Loop's arguments are reused for its body, with the number of the trip in place of the
// limit.
class LoopRun {
 public:
  LoopRun(const Loop& loop, ControlCall& call) : loop_(loop), call_(call), stacks_(loop.results.size() - loop.carried) {
    attempt(call, [&] {
      limit_ = only_element<int64_t>(call.arguments[0], "trip count");
      // Every trip checks the types of its sequences, which takes constant time only for those that are shareable.
      for (Tensor& argument : call.arguments) {
        if (argument.dtype() == DType::kSequence) argument = shareable(argument);
      }
    });
  }

  // Readies the next trip, or else sets the results and returns false.
  bool start_trip() {
    bool goes_on = false;
    attempt(call_, [&] {
      call_.stop();
      Tensors& arguments = call_.arguments;
      if (only_element<bool>(arguments[1], "condition") && trips_ < limit_) {
        arguments[0] = Tensor::of<int64_t>({}, {trips_++});
        arguments[1] = arguments[1].cast(DType::kBool).reshaped({});
        goes_on = true;
        return;
      }
      call_.results.assign(arguments.begin() + 2, arguments.begin() + 2 + loop_.carried);
      for (const Stack& stack : stacks_)
        call_.results.push_back(stack.result(loop_.results[call_.results.size()], call_.symbols));
    });
    return goes_on;
  }

  void finish_trip() {
    attempt(call_, [&] {
      Tensors& results = call_.results;
      expect(results.size() == 1 + loop_.results.size(), "the body has {} outputs, not {}", results.size(),
             1 + loop_.results.size());
      std::move(results.begin(), results.begin() + 1 + loop_.carried, call_.arguments.begin() + 1);
      for (size_t i = 0; i < stacks_.size(); ++i) stacks_[i].push(results[1 + loop_.carried + i]);
    });
  }

  ControlCall& call() { return call_; }

 private:
  const Loop& loop_;
  ControlCall& call_;
  std::vector<Stack> stacks_;
  int64_t limit_ = 0;
  int64_t trips_ = 0;
};

void run_loop(const Loop& loop, const PlanCache& body, const Calls& calls, RunContext& context) {
  std::list<LoopRun> runs;
  for (ControlCall* call : calls) runs.emplace_back(loop, *call);
  Calls running;
  while (true) {
    runs.remove_if([](LoopRun& run) { return !run.start_trip(); });
    if (runs.empty()) return;
    running.clear();
    for (LoopRun& run : runs) running.push_back(&run.call());
    invoke(body, running, 0, context);
    for (LoopRun& run : runs) run.finish_trip();
    check_now();
  }
}

}  // namespace

std::vector<std::shared_ptr<const Subgraph>> subgraphs_of(const Op& op) {
  if (const If* branch = op.as<If>()) return {branch->then, branch->otherwise};
  if (const Loop* loop = op.as<Loop>()) return {loop->body};
  if (const Deferred* deferred = op.as<Deferred>()) return {deferred->body};
  return {};
}

void run_control_flow(const Op& op, const std::vector<const PlanCache*>& inner_plans, std::span<ControlCall> calls,
                      RunContext& context) {
  Calls all;
  for (ControlCall& call : calls) all.push_back(&call);
  if (op.as<If>()) return run_if(*inner_plans[0], *inner_plans[1], all, context);
  if (const Loop* loop = op.as<Loop>()) return run_loop(*loop, *inner_plans[0], all, context);
  invoke(*inner_plans[0], all, 0, context);
}

}  // namespace cameo

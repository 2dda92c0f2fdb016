#include "cameo/model.h"

#include <algorithm>

#include "cameo/engine.h"
#include "engine/codecs/image_file.h"
#include "engine/compiler/onnx/import.h"
#include "engine/compiler/onnx/model_info.h"
#include "engine/executors/plugins/import_custom.h"
#include "engine/runtime/choose_target.h"
#include "engine/runtime/execution/executable.h"
#include "engine/runtime/execution/profiler.h"
#include "engine/runtime/execution/small_vector.h"
#include "engine/runtime/state/kv_cache.h"
#include "engine/runtime/state/state_map.h"
#include "ops/fail.h"

namespace cameo {
namespace {

constexpr onnx::Extensions kExtensions{onnx::find_custom, onnx::lower_custom, decode_rgb};

Error to_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error;
  } catch (const Stopped& stopped) {
    return stopped.reason;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kResourceExhausted, "the work needs more memory than the memory limit or the system allows"};
  } catch (const std::exception& error) {
    return {ErrorCode::kInternal, error.what()};
  } catch (...) {
    return {ErrorCode::kInternal, "an unknown exception"};
  }
}

// Holds an invocation, and the data that it points to.
struct RunningRequest {
  Invocation invocation;
  StateMap::Zeros first_state;
  std::vector<Capacity> input_capacities;
  std::vector<Capacity> output_capacities;
};

}  // namespace

struct SequenceState::Slots {
  KeptState now;
  std::optional<KeptState> at_begin;  // A cache grows only past its old length, so the two may share its memory.
};

SequenceState::SequenceState() : slots_(std::make_unique<Slots>()) {}

SequenceState::~SequenceState() = default;

size_t SequenceState::bytes() const {
  size_t total = 0;
  for (size_t i = 0; i < slots_->now.tensors.size(); ++i) {
    const Tensor& tensor = slots_->now.tensors[i];
    const Capacity& held = slots_->now.capacities[i];
    std::vector<int64_t> shape = tensor.shape();
    if (held.axis >= 0) shape[held.axis] = held.length;
    if (tensor) total += element_count(shape) * size_of(tensor.dtype());
  }
  return total;
}

void SequenceState::begin() { slots_->at_begin = slots_->now; }

void SequenceState::commit() { slots_->at_begin.reset(); }

void SequenceState::rollback() {
  if (slots_->at_begin) slots_->now = std::move(*slots_->at_begin);
  slots_->at_begin.reset();
}

class Model::Impl {
 public:
  Impl(ThreadPool& pool, onnx::ImportedModel imported, const ModelOptions& options)
      : pool_(pool),
        threads_(options.max_threads > 0 ? std::min(options.max_threads, pool.threads()) : pool.threads()),
        ports_(std::move(imported.info)),
        state_(ports_, options, std::exchange(imported.find_state_uses, nullptr)),
        plans_(std::make_shared<const Subgraph>(Subgraph{std::exchange(imported.body, nullptr), ports_.parameters()}),
               {choose_target(pool, options, threads_, state_.indices()), options.optimize, options.precision}) {
    const bool is_on_host = options.device == "cpu" || options.device == "reference";
    if (options.precision == Precision::kInt8 && !is_on_host) {
      fail(ErrorCode::kUnsupported, "the precision int8 is for the cpu, not for '{}'", options.device);
    }
    plans_.compile_ahead();
    plans_.drop_source_if_unneeded();
    // Users may overwrite the file of a loaded model, so every weight that a later plan may need is read now.
    const std::vector<std::weak_ptr<Constant>> weights(imported.weights.begin(), imported.weights.end());
    imported.weights.clear();
    for (const std::weak_ptr<Constant>& weight : weights) {
      if (const ConstantPtr needed = weight.lock()) needed->detach();
    }
  }

  const ModelInfo& info() const { return ports_.info(); }
  const StateMap& state() const { return state_; }

  void run(std::span<Request* const> requests, const std::function<void()>& pause, Profiler* profiler) const {
    const size_t inputs = info().inputs.size();
    SmallVector<const Tensor*, 256> slots(requests.size() * inputs);
    slots.resize(requests.size() * inputs);
    SmallVector<RunningRequest> running(requests.size());
    SmallVector<Invocation*> admitted(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      RunningRequest& own = running.emplace_back();
      try {
        admit(*requests[i], std::span(slots).subspan(i * inputs, inputs), own);
        admitted.push_back(&own.invocation);
      } catch (...) {
        own.invocation.error = std::current_exception();
      }
    }

    const PauseScope pauses(pause ? &pause : nullptr);
    PoolTeam team(pool_, threads_);
    RunContext context{team, profiler};
    plans_.run(admitted, context);

    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i]->outputs.clear();
      requests[i]->error.reset();
      try {
        answer(running[i], *requests[i]);
      } catch (...) {
        requests[i]->error = to_error(std::current_exception());
      }
    }
  }

  PlanReport plan(const std::vector<NamedTensor>& inputs) const {
    std::vector<const Tensor*> slots(info().inputs.size());
    ports_.match(inputs, slots);
    ports_.check(slots);
    const auto [executable, frame] = plans_.bind(slots);
    // A frame that has run before still has that run's late symbols.
    Frame fresh(executable->schedule());
    fresh.bind(slots);
    PlanReport report = report_plan(executable->plan(), fresh.symbols());
    report.near_misses = executable->near_misses();
    return report;
  }

 private:
  void admit(const Request& request, std::span<const Tensor*> slots, RunningRequest& own) const {
    ports_.match(request.inputs, slots);
    for (const std::string& name : request.wanted) ports_.output_index(name);
    if (request.state) {
      own.input_capacities = state_.supply(request.state->slots_->now, slots, own.first_state);
      own.output_capacities.resize(info().outputs.size());
    }
    ports_.check(slots);
    own.invocation = {slots, {&request}, {}, nullptr, own.input_capacities, own.output_capacities};
    own.invocation.stop();
  }

  void answer(RunningRequest& own, Request& request) const {
    Invocation& invocation = own.invocation;
    if (invocation.error) {
      const bool has_run = invocation.stop.request != nullptr;
      throw has_run ? state_.explain(to_error(invocation.error), own.first_state) : to_error(invocation.error);
    }
    if (!request.state && request.wanted.empty()) {
      request.outputs = std::move(invocation.outputs);
      return;
    }
    std::vector<bool> wanted(info().outputs.size(), request.wanted.empty());
    for (const auto& [input, output] : state_.indices()) wanted[output] = false;
    for (const std::string& name : request.wanted) wanted[ports_.output_index(name)] = true;
    Tensors outputs(wanted.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (wanted[i])
        outputs[i] = compacted(invocation.outputs[i], request.state ? invocation.output_capacities[i] : Capacity());
    }
    if (request.state) request.state->slots_->now = state_.next(invocation, own.first_state);
    request.outputs = std::move(outputs);
  }

  ThreadPool& pool_;
  int threads_;
  Ports ports_;
  StateMap state_;
  PlanCache plans_;
};

ModelInfo read_model_info(const std::string& path) { return onnx::describe(onnx::read_model(path), kExtensions); }

Model::Model(Engine& engine, const std::string& path, const ModelOptions& options) {
  const auto check_stop = [&] {
    if (options.stop.stop_requested()) throw Stopped{{ErrorCode::kCancelled, "the load was stopped"}};
  };
  std::optional<onnx::ImportedModel> imported;
  try {
    const StopScope scope{StopToken(&check_stop)};
    imported = onnx::import_model(path, kExtensions, options.before_reading);
    impl_ = std::make_unique<Impl>(*engine.pool_, std::move(*imported), options);
  } catch (...) {
    // The importer's errors name the file already.
    const Error error = to_error(std::current_exception());
    throw imported ? error.within(path) : error;
  }
}

Model::~Model() = default;

const ModelInfo& Model::info() const { return impl_->info(); }

const std::vector<StatePair>& Model::state_pairs() const { return impl_->state().pairs(); }

std::vector<Tensor> Model::run(std::vector<NamedTensor> inputs) const {
  Request request{std::move(inputs)};
  run(std::array{&request});
  if (request.error) throw Error(*request.error);
  return std::move(request.outputs);
}

void Model::run(std::span<Request* const> requests, const std::function<void()>& pause) const {
  impl_->run(requests, pause, nullptr);
}

PlanReport Model::plan(const std::vector<std::vector<int64_t>>& shapes) const {
  // Planning reads only types and shapes, so these tensors have no elements.
  std::vector<NamedTensor> inputs;
  for (const Port& port : info().inputs) {
    if (port.has_default || inputs.size() == shapes.size()) continue;
    inputs.push_back({port.name, is_container(port.dtype)
                                     ? Tensor(port.dtype, {0})
                                     : Tensor::wrap(port.dtype, shapes[inputs.size()], nullptr, nullptr)});
  }
  return impl_->plan(inputs);
}

PlanReport Model::profile(const std::vector<NamedTensor>& inputs, int runs) const {
  PlanReport report = impl_->plan(inputs);
  Profiler profiler;
  Request request{inputs};
  for (int run = 0; run < runs; ++run) {
    impl_->run(std::array{&request}, {}, &profiler);
    if (request.error) throw Error(*request.error);
    profiler.finish_run();
  }
  report.steps = profiler.steps();
  return report;
}

}  // namespace cameo

#include "cameo/model.h"

#include <algorithm>

#include "cameo/engine.h"
#include "engine/codecs/image_file.h"
#include "engine/compiler/onnx/import.h"
#include "engine/compiler/onnx/model_info.h"
#include "engine/executors/plugins/import_custom.h"
#include "engine/runtime/best_logits.h"
#include "engine/runtime/choose_target.h"
#include "engine/runtime/execution/executable.h"
#include "engine/runtime/execution/profiler.h"
#include "engine/runtime/execution/small_vector.h"
#include "engine/runtime/full_mask.h"
#include "engine/runtime/last_position.h"
#include "engine/runtime/state/kv_cache.h"
#include "engine/runtime/state/sequence_state.h"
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
  std::vector<bool> returned;  // This says which outputs the caller gets, or is empty for all of them.
};

bool is_on_host(const ModelOptions& options) { return options.device == "cpu" || options.device == "reference"; }

// Returns the model as the plans see it.
std::shared_ptr<const Subgraph> source_of(onnx::ImportedModel& imported, const Ports& ports, const StateMap& state,
                                          const std::optional<BestLogits>& best_logits, std::optional<int> mask) {
  Subgraph source{std::exchange(imported.body, nullptr), ports.parameters()};
  if (state.pairs().empty()) return std::make_shared<const Subgraph>(std::move(source));

  // Each branch gets a plan of its own with no If in it, so that the KV caches inside the If can grow in place.
  if (const int input = imported.branch_input; input >= 0)
    source.parameters[input].pinned = is_flag(source.parameters[input].type);

  if (mask) source = with_full_mask_switch(std::move(source), *mask);

  std::vector<int> with_positions;
  for (int output = 0; const Port& port : ports.info().outputs) {
    const bool may_have_positions = !port.shape || port.shape->size() == kRankWithPositions;
    if (may_have_positions && !state.is_output(output)) with_positions.push_back(output);
    ++output;
  }
  if (!with_positions.empty()) source = with_last_position_switch(std::move(source), std::move(with_positions));
  if (best_logits) source = best_logits->added_to(std::move(source));
  return std::make_shared<const Subgraph>(std::move(source));
}

}  // namespace

class Model::Impl {
 public:
  Impl(ThreadPool& pool, onnx::ImportedModel imported, const ModelOptions& options)
      : pool_(pool),
        threads_(options.max_threads > 0 ? std::min(options.max_threads, pool.threads()) : pool.threads()),
        ports_(std::move(imported.info)),
        state_(ports_, options, std::exchange(imported.find_state_uses, nullptr)),
        best_logits_(is_on_host(options) ? std::nullopt : BestLogits::find(info(), state_)),
        mask_(best_logits_ ? find_attention_mask(info()) : std::nullopt),
        plans_(source_of(imported, ports_, state_, best_logits_, mask_),
               {choose_target(pool, options, threads_, state_.indices()), options.optimize, options.precision}),
        slot_count_(plans_.input_count()) {
    if (options.precision == Precision::kInt8 && !is_on_host(options)) {
      fail(ErrorCode::kUnsupported, "the precision int8 is for the cpu, not for '{}'", options.device);
    }
    for (const auto& executable : plans_.compile_ahead()) state_.learn_caches(executable->plan());
    plans_.drop_source_if_unneeded();
    // Users may overwrite the file of a loaded model, so every weight that a later plan may need is read now.
    const std::vector<std::weak_ptr<Constant>> weights(imported.weights.begin(), imported.weights.end());
    imported.weights.clear();
    for (const std::weak_ptr<Constant>& weight : weights) {
      if (const ConstantPtr needed = weight.lock()) needed->detach();
    }
  }

  static std::unique_ptr<Impl> load(ThreadPool& pool, const ModelOptions& options,
                                    const std::function<onnx::ModelDef()>& read) {
    const auto check_stop = [&] {
      if (options.stop.stop_requested()) throw Stopped{{ErrorCode::kCancelled, "the load was stopped"}};
    };
    std::string path;
    std::optional<onnx::ImportedModel> imported;
    try {
      const StopScope scope{StopToken(&check_stop)};
      onnx::ModelDef model = read();
      path = model.path;
      imported = onnx::import_model(std::move(model), kExtensions, options.before_reading);
      return std::make_unique<Impl>(pool, std::move(*imported), options);
    } catch (...) {
      // The importer's errors name the file already.
      const Error error = to_error(std::current_exception());
      throw imported ? error.within(path) : error;
    }
  }

  const ModelInfo& info() const { return ports_.info(); }
  const StateMap& state() const { return state_; }

  void run(std::span<Request* const> requests, const std::function<void()>& pause, Profiler* profiler) const {
    SmallVector<const Tensor*, 256> slots(requests.size() * slot_count_);
    slots.resize(requests.size() * slot_count_);
    SmallVector<RunningRequest> running(requests.size());
    SmallVector<Invocation*> admitted(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      RunningRequest& own = running.emplace_back();
      try {
        admit(*requests[i], std::span(slots).subspan(i * slot_count_, slot_count_), own);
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
    slots.resize(slot_count_);
    const auto [executable, frame] = plans_.bind(slots);
    // A frame that has run before still has that run's late symbols.
    Frame fresh(executable->schedule());
    fresh.bind(slots);
    PlanReport report = report_plan(executable->plan(), fresh.symbols());
    report.near_misses = executable->near_misses();
    return report;
  }

 private:
  void admit(const Request& request, std::span<const Tensor*> all_slots, RunningRequest& own) const {
    const std::span<const Tensor*> slots = all_slots.first(info().inputs.size());
    ports_.match(request.inputs, slots);
    if (request.state || !request.wanted.empty()) {
      own.returned.resize(info().outputs.size(), request.wanted.empty());
      for (const auto& [input, output] : state_.indices()) own.returned[output] = false;
      for (const std::string& name : request.wanted) own.returned[ports_.output_index(name)] = true;
    }
    std::vector<bool> wanted = own.returned;
    if (request.state) {
      for (const auto& [input, output] : state_.indices()) wanted[output] = true;
      own.input_capacities = state_.supply(request.state->slots_->now, slots, own.first_state);
      own.input_capacities.resize(all_slots.size());
      own.output_capacities.resize(info().outputs.size() + (best_logits_ ? BestLogits::kOutputs : 0));
    }
    if (best_logits_) best_logits_->select(request.best_logits_only, wanted);
    if (std::ranges::count(wanted, false) == 0) wanted.clear();
    ports_.check(slots);
    if (mask_ && request.state && is_full_mask(slots[*mask_])) all_slots[slots.size()] = &switch_on_;
    if (request.last_position_only && all_slots.size() > slots.size()) all_slots.back() = &switch_on_;
    own.invocation = {all_slots,        {&request}, {}, nullptr, own.input_capacities, own.output_capacities,
                      std::move(wanted)};
    own.invocation.stop();
  }

  void answer(RunningRequest& own, Request& request) const {
    Invocation& invocation = own.invocation;
    if (invocation.error) {
      const bool has_run = invocation.stop.request != nullptr;
      throw has_run ? state_.explain(to_error(invocation.error), own.first_state) : to_error(invocation.error);
    }
    if (best_logits_) best_logits_->restore(invocation);
    // A plan cannot cut an output whose rank or length it learns only as it runs.
    for (int i = 0; request.last_position_only && i < invocation.outputs.size(); ++i) {
      if (state_.is_output(i) || !invocation.outputs[i]) continue;
      const Capacity held = request.state ? std::exchange(invocation.output_capacities[i], {}) : Capacity();
      invocation.outputs[i] = last_position_of(compacted(invocation.outputs[i], held));
    }
    if (own.returned.empty()) {
      request.outputs = std::move(invocation.outputs);
      return;
    }
    Tensors outputs(own.returned.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!own.returned[i]) continue;
      outputs[i] = compacted(invocation.outputs[i], request.state ? invocation.output_capacities[i] : Capacity());
    }
    if (request.state) request.state->slots_->now = state_.next(invocation, own.first_state);
    request.outputs = std::move(outputs);
  }

  ThreadPool& pool_;
  int threads_;
  Ports ports_;
  StateMap state_;
  std::optional<BestLogits> best_logits_;
  std::optional<int> mask_;  // This is set only for a decoder on a device.
  PlanCache plans_;
  size_t slot_count_;  // The plans take the model's inputs, and perhaps the switches for a full mask and the last
                       // position.
  Tensor switch_on_ = Tensor::of<bool>({}, {true});
};

ModelInfo read_model_info(const std::string& path) { return onnx::describe(onnx::read_model(path), kExtensions); }

Model::Model(Engine& engine, const std::string& path, const ModelOptions& options)
    : impl_(Impl::load(*engine.pool_, options, [&] {
        if (options.before_reading) options.before_reading(path);
        return onnx::read_model(path);
      })) {}

Model::Model(Engine& engine, std::span<const std::byte> bytes, const ModelOptions& options)
    : impl_(Impl::load(*engine.pool_, options, [&] { return onnx::read_model(bytes); })) {}

Model::Model(Engine& engine, const std::string& path, const std::vector<std::string>& outputs,
             const ModelOptions& options)
    : impl_(Impl::load(*engine.pool_, options, [&] {
        if (options.before_reading) options.before_reading(path);
        onnx::ModelDef model = onnx::read_model(path);
        model.graph.outputs.clear();
        for (const std::string& name : outputs) model.graph.outputs.push_back({.name = name});
        return model;
      })) {}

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
  // Planning reads only types, shapes and flags, so the other tensors have no elements.
  std::vector<NamedTensor> inputs;
  for (const Port& port : info().inputs) {
    if (port.has_default || inputs.size() == shapes.size()) continue;
    const std::vector<int64_t>& shape = shapes[inputs.size()];
    inputs.push_back({port.name, is_container(port.dtype) ? Tensor(port.dtype, {0})
                                 : is_flag({port.dtype, to_shape(shape)})
                                     ? Tensor::of<bool>(shape, {true})
                                     : Tensor::wrap(port.dtype, shape, nullptr, nullptr)});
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

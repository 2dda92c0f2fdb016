#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cameo/error.h"
#include "cameo/model_info.h"
#include "cameo/model_options.h"
#include "cameo/report.h"
#include "cameo/tensor.h"

namespace cameo {

class Engine;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// What a model carries from one step of a sequence to the next. It serves one model and one request at a time, and
// changes only when that request succeeds.
class SequenceState {
 public:
  SequenceState();
  ~SequenceState();

  size_t bytes() const;

  // Between begin() and commit(), rollback() returns to the state at begin(). No tensor is copied for that.
  void begin();
  void commit();
  void rollback();

 private:
  friend class Model;
  struct Slots;
  std::unique_ptr<Slots> slots_;
};

struct Request {
  std::vector<NamedTensor> inputs;

  // The outputs to return. Empty means all, but for those that `state` keeps.
  std::vector<std::string> wanted;

  // Supplies the state inputs that are left out, and takes the state outputs.
  SequenceState* state = nullptr;

  // Either of these ends the run within milliseconds, even inside a step. Any thread may set `cancelled`.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::atomic<bool> cancelled = false;

  // The result: one tensor for each of the model's outputs, in its order (none where not wanted), or else an error.
  std::vector<Tensor> outputs;
  std::optional<Error> error;

  // A scheduler sets this to make the request give way. The run ends with kUnavailable, and may be repeated.
  std::atomic<bool> preempted = false;
};

// A loaded ONNX model. It owns its weights, never changes, and may run on many threads at once.
class Model {
 public:
  // Throws if the file is missing or damaged, or lists everything in it that is unsupported.
  Model(Engine& engine, const std::string& path, const ModelOptions& options = {});
  ~Model();

  const ModelInfo& info() const;
  const std::vector<StatePair>& state_pairs() const;

  // Runs one request on the calling thread, helped by the engine's. Returns the outputs in the model's order, or
  // throws.
  std::vector<Tensor> run(std::vector<NamedTensor> inputs) const;

  // Runs the requests in lock step, each with its own shapes, so that they share one pass over the weights. Each gets
  // the bits that it would get alone, and one that fails drops out alone. `pause`, if given, is called on this thread
  // between small pieces of work, and may run something more urgent there.
  void run(std::span<Request* const> requests, const std::function<void()>& pause = {}) const;

  // The steps and the memory plan for inputs of these shapes, one for each input that has no default.
  PlanReport plan(const std::vector<std::vector<int64_t>>& shapes) const;

  // Runs `runs` times, and reports the plan with each step's time in its quickest run.
  PlanReport profile(const std::vector<NamedTensor>& inputs, int runs) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cameo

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
#include "cameo/report.h"
#include "cameo/tensor.h"

namespace cameo {

class Engine;

enum class Precision { kF32, kBf16, kInt8, kTf32 };

// An input that is fed from an output of the step before.
struct StatePair {
  std::string input;
  std::string output;

  // The value in a first step. Without one, the input's initializer serves, or else zeros. docs/serving.md says how
  // those get their shape.
  Tensor initial;

  // The shape of those zeros. An axis of -1 whose size the model does not show has size 1.
  std::optional<std::vector<int64_t>> shape;
};

struct ModelOptions {
  std::string device = "cpu";  // the preferred executors, between commas; `cpu`, then `reference`, run the rest
  Precision precision = Precision::kF32;
  bool optimize = true;
  int max_threads = 0;           // for one run; 0: all of the engine's
  std::vector<StatePair> state;  // beside those that are found from the usual names

  // If set, a usual name makes an input state only where this returns true.
  std::function<bool(const std::string& input)> may_be_state;

  // If set, the load calls this before it looks for a file, whether or not the file exists.
  std::function<void(const std::string& path)> before_reading;
};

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

  // Both are checked between steps. Any thread may set `cancelled`.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::atomic<bool> cancelled = false;

  // The result: one tensor for each of the model's outputs, in its order (none where not wanted), or else an error.
  std::vector<Tensor> outputs;
  std::optional<Error> error;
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

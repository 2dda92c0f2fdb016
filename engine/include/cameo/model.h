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

// Holds what a model carries from one step of a sequence to the next, such as a KV cache. It serves one model and one
// request at a time, and changes only when that request succeeds.
class SequenceState {
 public:
  SequenceState();
  SequenceState(SequenceState&& other) noexcept;
  SequenceState& operator=(SequenceState&& other) noexcept;
  ~SequenceState();

  // This includes spare capacity, and memory that is shared with forks.
  size_t bytes() const;

  // Returns how many positions the KV caches hold. It gives nothing if the model also carries state that cannot be
  // taken back to an earlier position, such as a recurrent cell's.
  std::optional<int64_t> length() const;

  // Forgets the positions from `length` on, and copies no tensor. Throws if length() gives nothing, or less.
  void truncate(int64_t length);

  // Returns a state that goes on independently from here, even on another thread. The two share their memory. Whichever
  // has the longer KV cache may extend it in place, and the other copies its own part once, at its next step.
  SequenceState fork() const;

  // Between begin() and commit(), rollback() restores the state as it was at begin(). This copies no tensor.
  void begin();
  void commit();
  void rollback();

 private:
  friend class Model;
  struct Slots;
  std::unique_ptr<Slots> slots_;
};

// Holds the inputs of one inference, the means to stop it and, after the run, its result.
struct Request {
  std::vector<NamedTensor> inputs;

  // These are the names of the outputs to compute and return. If the list is empty, all outputs are returned except
  // those that `state` keeps.
  std::vector<std::string> wanted;

  // If this is set, it supplies the state inputs that the request leaves out, and it receives the state outputs.
  SequenceState* state = nullptr;

  // Passing the deadline or setting `cancelled` ends the run within milliseconds, even inside a kernel. Any thread may
  // set `cancelled`.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::atomic<bool> cancelled = false;

  // The run sets either `outputs` or `error`. There is one tensor for each of the model's outputs, in the model's
  // order, and an output that was not wanted is left as Tensor().
  std::vector<Tensor> outputs;
  std::optional<Error> error;

  // A scheduler sets this to make the request give way to other work. The run then ends with kUnavailable, and may be
  // repeated.
  std::atomic<bool> preempted = false;

  // If this is set, each output of rank 3 that is not state, such as a decoder's logits, holds only the last entry of
  // its second axis. A model with state then leaves out the work that only the other positions need.
  bool last_position_only = false;

  // If this is set, all but the kBestLogits highest logits of each position may come back as minus infinity. A model
  // with state and an output named "logits" then copies only those few from its device. NaN counts as highest.
  static constexpr int64_t kBestLogits = 64;
  bool best_logits_only = false;
};

// A Model is a loaded ONNX model. It owns its weights, never changes, and may run on many threads at once.
class Model {
 public:
  // Throws if the file is missing, is damaged, or uses something that cameo does not support. In the last case, the
  // error lists everything that is unsupported.
  Model(Engine& engine, const std::string& path, const ModelOptions& options = {});

  // Loads the contents of a file, which must hold all its weights. The bytes are not needed once this has returned.
  Model(Engine& engine, std::span<const std::byte> bytes, const ModelOptions& options = {});

  // Loads the file as if its outputs were the named values, which may be those of any node of its main graph.
  Model(Engine& engine, const std::string& path, const std::vector<std::string>& outputs, const ModelOptions& options);
  ~Model();

  const ModelInfo& info() const;
  const std::vector<StatePair>& state_pairs() const;

  // Runs one request on the calling thread, with help from the engine's threads. Returns the outputs in the model's
  // order, or throws.
  std::vector<Tensor> run(std::vector<NamedTensor> inputs) const;

  // Runs the requests as a batch in lock step: each keeps its own shapes, and they share one pass over the weights.
  // Each request gets the same bits that it would get alone, and one that fails does not affect the others. If `pause`
  // is given, it is called on this thread between small pieces of work, and may run something more urgent there.
  void run(std::span<Request* const> requests, const std::function<void()>& pause = {}) const;

  // Reports the steps and the memory plan for inputs of these shapes. Give one shape for each input that has no
  // default, in the model's order.
  PlanReport plan(const std::vector<std::vector<int64_t>>& shapes) const;

  // Runs the model `runs` times, and reports the plan with the shortest time that each step took.
  PlanReport profile(const std::vector<NamedTensor>& inputs, int runs) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cameo

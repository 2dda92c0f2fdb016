#pragma once

#include <exception>
#include <memory>
#include <string>

#include "engine/compiler/interface/team.h"
#include "engine/graph/graph.h"

namespace cameo {

// These are the memory layouts that a kernel can accept. Each allows all those before it.
enum class Strides {
  kDense,
  kRows,      // The rows along the last axis are dense, and all the same distance apart.
  kLastAxis,  // Only the last axis must be dense.
  kAny,
  kPacked,  // The input is a constant that the kernel holds in a packed form, so its view has no data.
};

// A Kernel is the compiled code for one node. It is immutable, and serves many requests at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::string name() const = 0;
  virtual Strides input_strides(int /*input*/) const { return Strides::kDense; }
  virtual Strides output_strides() const { return Strides::kDense; }
  virtual Dim scratch_bytes(int /*threads*/) const { return 0; }

  // Runs the step for several requests, each with its own shapes, and sets errors[i] for one that fails. A kernel with
  // weights overrides this to read them once for all, and then throws Stopped if all of them are stopped.
  virtual void run(std::span<const Call> calls, std::span<std::exception_ptr> errors, Team& team) const;

 protected:
  virtual void run_one(const Call& call, Team& team) const = 0;
};

using Kernels = std::vector<std::unique_ptr<Kernel>>;

// An Executor compiles nodes into kernels, like an execution provider in ONNX Runtime. It does not run views, control
// flow or ops that allocate their own outputs, which the runtime handles itself.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual std::string_view name() const = 0;
  virtual bool takes(const Node& node) const = 0;

  // Returns a kernel for each node. `nodes` holds all the nodes of a plan that this executor has taken, in the order in
  // which they run.
  virtual Kernels compile(std::span<const Node* const> nodes) const = 0;
};

// The preferred executor comes first.
using Executors = std::vector<const Executor*>;

// Returns the first of the executors that takes the node, or null.
const Executor* executor_for(const Node& node, const Executors& executors);

}  // namespace cameo

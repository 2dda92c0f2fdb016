#pragma once

#include <exception>
#include <memory>
#include <string>

#include "engine/compiler/interface/team.h"
#include "engine/graph/graph.h"

namespace cameo {

// The layouts that a kernel can work with. Each allows all those before it.
enum class Strides {
  kDense,
  kRows,      // dense rows along the last axis, all the same distance apart
  kLastAxis,  // dense along the last axis
  kAny,
  kPacked,  // a constant that the kernel holds in a form of its own: its view has no data
};

// One node, ready to run. It is immutable, and serves many requests at once.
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

// A way of running nodes. Views, control flow and ops that make their own outputs are the runtime's business.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual std::string_view name() const = 0;
  virtual bool takes(const Node& node) const = 0;

  // Gets all of a plan's nodes that it has taken, in the order in which they run, and gives a kernel for each.
  virtual Kernels compile(std::span<const Node* const> nodes) const = 0;
};

// The preferred executor comes first.
using Executors = std::vector<const Executor*>;

// The first of the executors that takes the node, or null.
const Executor* executor_for(const Node& node, const Executors& executors);

}  // namespace cameo

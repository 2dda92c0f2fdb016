#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engine/runtime/execution/plan_cache.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/contraction.h"

namespace cameo::tests {

using Sizes = std::vector<int64_t>;
using Names = std::vector<std::string>;

// A graph with one output.
using Formula = std::function<Expr(Builder&, const Exprs& inputs)>;

// $CAMEO_TEST_DEVICE, or else "cpu".
std::string tested_device();

struct Settings {
  std::string device = tested_device();
  bool optimize = true;
  int threads = 1;
  Precision precision = Precision::kF32;
};

inline const Settings kAsWritten{.device = "reference", .optimize = false};

// A formula, compiled as a model is.
class Compiled {
 public:
  Compiled(const Types& inputs, const Formula& formula, const Settings& settings = {});

  Tensor run(const Tensors& inputs);

  // Runs the requests in lock step. Each gets its outputs or its error.
  std::vector<Invocation> run_together(const std::vector<Tensors>& requests);

  PlanReport plan(const Tensors& inputs) const;
  Names kernels(const Tensors& inputs) const;

 private:
  ThreadPool pool_;
  PlanCache plans_;
};

// The tensors' types, with every size fixed.
Types fixed_types(const Tensors& tensors);

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }
  Tensor floats(Sizes shape, float scale = 1);

 private:
  std::mt19937 engine_;
};

// Passes if the error is within `tolerance` times the largest finite value expected, and the infinities and NaNs match.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);
testing::AssertionResult has_same_bits(const Tensor& actual, const Tensor& expected);

// Compares the optimized graph on the tested device with the reference on the graph as written, and returns the kernels
// that it took. A device with memory of its own must have run every step.
Names expect_right(const Tensors& inputs, const Formula& formula, double tolerance = 1e-5);

// A square window with "same" padding.
Window square_window(int64_t kernel, int64_t stride = 1);

}  // namespace cameo::tests

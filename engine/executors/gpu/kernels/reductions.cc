// In each of these kernels, a few neighbouring threads share a row. Threads past the last row have nothing to read, but
// must still reach the barriers.

#include <algorithm>

#include "walk.h"

namespace cameo::gpu {
namespace {

std::string reduce_text() {
  return kernel_text({{"const float", "x"}, {"float", "y"}},
                     "int fn, lanes; " + Walk::field("kept", 2) + Walk::field("reduced", 1),
                     R"(
  SHARED float values[GROUP_SIZE];
  const int length = ROW < a.kept.size ? a.reduced.size : 0;
)" + Walk::statement("kept", 2, "min(ROW, a.kept.size - 1)") +
                         R"(
  float result = identity(a.fn);
  for (int i = LANE; i < length; i += a.lanes) {
)" + Walk::statement("reduced", 1, "i") +
                         R"(
    result = combine(a.fn, result, x[kept_0 + reduced_0]);
  }
  result = across(a.fn, result, a.lanes, values);
  if (ROW < a.kept.size && LANE == 0) y[kept_1] = a.fn == MEAN ? result / (float)length : result;
)");
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(Gpu& gpu, const Node& node, int fn)
      : program_(gpu.program(reduce_text())),
        fn_(fn),
        axes_(node.integers("axes").begin(), node.integers("axes").end()) {}

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor &x = call.inputs[0], &y = call.outputs[0];
    Walk kept(2), reduced(1);
    for (int axis = x.rank - 1; axis >= 0; --axis) {
      if (std::ranges::count(axes_, axis) > 0) {
        reduced.add_axis(x.shape[axis], {x.strides[axis]});
      } else {
        kept.add_axis(x.shape[axis], {x.strides[axis], y.strides[axis]});
      }
    }
    const int lanes = lanes_for(reduced.size(), !reduced.axes().empty() && reduced.axes()[0].strides[0] == 1);
    Args args(fn_, lanes);
    kept.add_to(args);
    reduced.add_to(args);
    gpu.launch(program_, kept.size() * lanes, {x.data, y.data}, args);
  }

 private:
  Program program_;
  int fn_;
  std::vector<int64_t> axes_;
};

constexpr std::string_view kSoftmax = R"(
  SHARED float values[GROUP_SIZE];
  const int row = min(ROW, a.rows - 1), length = ROW < a.rows ? a.length : 0;
  const int first = row / a.step * a.length * a.step + row % a.step;
  float top = -INF, sum = 0.0f;
  for (int i = LANE; i < length; i += a.lanes) top = larger(top, x[first + i * a.step]);
  top = across(MAX, top, a.lanes, values);
  for (int i = LANE; i < length; i += a.lanes) sum += y[first + i * a.step] = exp(x[first + i * a.step] - top);
  sum = across(SUM, sum, a.lanes, values);
  for (int i = LANE; i < length; i += a.lanes) y[first + i * a.step] /= sum;
)";

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(Gpu& gpu, const Node& node)
      : program_(gpu.program(
            kernel_text({{"const float", "x"}, {"float", "y"}}, "int lanes, rows, length, step;", kSoftmax))),
        axis_(static_cast<int>(node.integer("axis"))) {}

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor& x = call.inputs[0];
    const int64_t length = x.shape[axis_], rows = size_of(x) / length, step = size_of(x, axis_ + 1, x.rank);
    const int lanes = lanes_for(length, step == 1);
    gpu.launch(program_, rows * lanes, {x.data, call.outputs[0].data}, Args(lanes, rows, length, step));
  }

 private:
  Program program_;
  int axis_;
};

// The mean is found in two steps, so that values far from zero keep their differences.
constexpr std::string_view kNorm = R"(
  SHARED float values[GROUP_SIZE];
  const int first = min(ROW, a.rows - 1) * a.length, length = ROW < a.rows ? a.length : 0;
  const int centered_length = a.centered ? length : 0;
  float sum = 0.0f, rest = 0.0f, squares = 0.0f;
  for (int i = LANE; i < centered_length; i += a.lanes) sum += x[first + i];
  const float mean = across(SUM, sum, a.lanes, values) / (float)a.length;
  for (int i = LANE; i < centered_length; i += a.lanes) rest += x[first + i] - mean;
  rest = across(SUM, rest, a.lanes, values) / (float)a.length;
  for (int i = LANE; i < length; i += a.lanes) {
    const float deviation = x[first + i] - mean - rest;
    squares = fma(deviation, deviation, squares);
  }
  const float spread = sqrt(across(SUM, squares, a.lanes, values) / (float)a.length + a.epsilon);
  for (int i = LANE; i < length; i += a.lanes) y[first + i] = (x[first + i] - mean - rest) / spread * scale[i] + bias[i];
)";

class NormKernel final : public Kernel {
 public:
  NormKernel(Gpu& gpu, const Node& node)
      : program_(gpu.program(
            kernel_text({{"const float", "x"}, {"const float", "scale"}, {"const float", "bias"}, {"float", "y"}},
                        "int lanes, rows, length, centered; float epsilon;", kNorm))),
        centered_(node.integer("centered")),
        epsilon_(node.real("epsilon")) {}

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor& x = call.inputs[0];
    const int64_t length = x.shape[x.rank - 1], rows = size_of(x) / length;
    const int lanes = lanes_for(length, true);
    gpu.launch(program_, rows * lanes, {x.data, call.inputs[1].data, call.inputs[2].data, call.outputs[0].data},
               Args(lanes, rows, length, centered_, epsilon_));
  }

 private:
  Program program_;
  int64_t centered_;
  float epsilon_;
};

}  // namespace

Bid reduce(const Node& node) {
  node.require_floats();
  node.require_rank_at_most(Walk::kMaxRank);
  return {compile_as<ReduceKernel>(node, node.choice("function", {"sum", "mean", "product", "max", "min"})), true};
}

Bid softmax(const Node& node) {
  node.require_floats();
  return {compile_as<SoftmaxKernel>(node)};
}

Bid norm(const Node& node) {
  node.require_floats();
  return {compile_as<NormKernel>(node)};
}

}  // namespace cameo::gpu

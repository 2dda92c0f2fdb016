#include "products.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "walk.h"

namespace cameo::gpu {
namespace {

enum LayerInput { kData, kWeights, kScale, kBias, kResidual };

// The stride of an axis of size 1 may be anything, but libraries check it all the same.
std::optional<Matrix> as_matrix(const cameo_tensor& tensor) {
  for (const bool transposed : {false, true}) {
    const int inner = tensor.rank - 1 - transposed, outer = tensor.rank - 2 + transposed;
    const int64_t pitch = tensor.shape[outer] == 1 ? tensor.shape[inner] : tensor.strides[outer];
    if ((tensor.shape[inner] == 1 || tensor.strides[inner] == 1) && pitch >= tensor.shape[inner]) {
      return Matrix{tensor.data, pitch, 0, transposed};
    }
  }
  return std::nullopt;
}

cameo_tensor leading_axes(cameo_tensor tensor) {
  tensor.rank -= 2;
  return tensor;
}

bool is_all(const cameo_value& vector, float number) {
  const auto* elements = static_cast<const float*>(vector.elements);
  return elements && std::all_of(elements, elements + vector.shape[0], [&](float x) { return x == number; });
}

constexpr std::string_view kEpilogue = R"(
  if (THREAD >= a.size) return;
  const int channel = THREAD % a.channels;
  float x = y[THREAD] * scale[channel] + bias[channel];
  if (a.residual == 1) x += residual[THREAD];
  x = smaller(larger(x, a.low), a.high);
  if (a.activation == 1) x = gelu(x);
  if (a.activation == 2) x = gelu_tanh(x);
  if (a.activation == 3) x = silu(x);
  if (a.activation == 4) x = hard_swish(x);
  y[THREAD] = a.residual == 2 ? x + residual[THREAD] : x;
)";

// Treats all of a dense `a` as one tall matrix, and multiplies it by the single matrix `b`.
void multiply_rows(Gpu& gpu, const cameo_tensor& a, const Matrix& b, const cameo_tensor& c, cameo_precision precision) {
  const int64_t columns = c.shape[c.rank - 1], depth = a.shape[a.rank - 1];
  gpu.driver().multiply({1, size_of(c) / columns, columns, depth, {a.data, depth}, b, {c.data, columns}, precision});
}

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(Gpu& gpu, const Node& node) : precision_(node.precision) {
    const cameo_value& a = node.inputs[0];
    if (a.shape[a.rank - 1] <= 0) zero_.emplace(gpu, std::vector<std::string>(), "float", "  result = 0.0f;");
  }

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor &a = call.inputs[0], &b = call.inputs[1], &c = call.outputs[0];
    if (a.shape[a.rank - 1] == 0) return zero_->enqueue(gpu, {}, c);
    if (size_of(leading_axes(b)) == 1) return multiply_rows(gpu, a, *as_matrix(b), c, precision_);
    multiply(gpu, a, b, c, precision_);
  }

 private:
  cameo_precision precision_;
  std::optional<Map> zero_;
};

class LinearKernel final : public Kernel {
 public:
  LinearKernel(Gpu& gpu, const Node& node, const Epilogue& epilogue)
      : epilogue_(epilogue), transposed_(node.integer("transposed") != 0), precision_(node.precision) {
    epilogue_.compile(gpu);
  }

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor& weights = call.inputs[kWeights];
    multiply_rows(gpu, call.inputs[kData], {weights.data, weights.shape[1], 0, transposed_}, call.outputs[0],
                  precision_);
    epilogue_.enqueue(gpu, call);
  }

 private:
  Epilogue epilogue_;
  bool transposed_;
  cameo_precision precision_;
};

}  // namespace

bool is_blas_operand(const cameo_tensor& tensor, bool may_be_transposed) {
  const std::optional<Matrix> matrix = as_matrix(tensor);
  return matrix && (may_be_transposed || !matrix->transposed) && size_of(tensor) > 0 &&
         std::all_of(tensor.strides, tensor.strides + tensor.rank - 2, [](int64_t stride) { return stride >= 0; });
}

void multiply(Gpu& gpu, const cameo_tensor& a, const cameo_tensor& b, const cameo_tensor& c,
              cameo_precision precision) {
  const Product first{1,
                      c.shape[c.rank - 2],
                      c.shape[c.rank - 1],
                      a.shape[a.rank - 1],
                      *as_matrix(a),
                      *as_matrix(b),
                      *as_matrix(c),
                      precision};
  std::vector<Walk::Axis> axes = Walk::over(std::array{leading_axes(a), leading_axes(b), leading_axes(c)}).axes();
  if (axes.empty()) return gpu.driver().multiply(first);

  // The longest axis is the library's batch, and the others are looped over here.
  const auto longest = std::ranges::max_element(axes, {}, &Walk::Axis::size);
  const Walk::Axis batch = *longest;  // NOLINT(performance-unnecessary-copy-initialization): it is erased next
  axes.erase(longest);
  for (int64_t turn = 0, turns = size_of(leading_axes(c)) / batch.size; turn < turns; ++turn) {
    Product product = first;
    product.batch = batch.size;
    for (size_t i = 0; Matrix * matrix : {&product.a, &product.b, &product.c}) {
      int64_t rest = turn;
      for (const Walk::Axis& axis : axes) {
        matrix->data = advanced(matrix->data, rest % axis.size * axis.strides[i]);
        rest /= axis.size;
      }
      matrix->batch_stride = batch.strides[i++];
    }
    gpu.driver().multiply(product);
  }
}

Epilogue::Epilogue(const Node& node)
    : residual_(node.choice("residual", {"none", "first", "last"})),
      activation_(node.choice("activation", {"none", "gelu", "gelu_tanh", "silu", "hard_swish"})),
      low_(node.real("low")),
      high_(node.real("high")),
      changes_nothing_(node.input_count <= kScale ||
                       (residual_ == 0 && activation_ == 0 && low_ == -INFINITY && high_ == INFINITY &&
                        is_all(node.inputs[kScale], 1) && is_all(node.inputs[kBias], 0))) {}

void Epilogue::compile(Gpu& gpu) {
  if (changes_nothing_) return;
  program_ = gpu.program(
      kernel_text({{"const float", "scale"}, {"const float", "bias"}, {"const float", "residual"}, {"float", "y"}},
                  "int size, channels, residual, activation; float low, high;", kEpilogue));
}

void Epilogue::enqueue(Gpu& gpu, const cameo_call& call) const {
  if (changes_nothing_) return;
  const cameo_tensor& y = call.outputs[0];
  gpu.launch(
      program_, size_of(y),
      {call.inputs[kScale].data, call.inputs[kBias].data, residual_ ? call.inputs[kResidual].data : y.data, y.data},
      Args(size_of(y), y.shape[y.rank - 1], residual_, activation_, low_, high_));
}

Bid matmul(const Node& node) {
  node.require_floats();
  return {compile_as<MatMulKernel>(node)};
}

Bid linear(const Node& node) {
  node.require_floats();
  return {compile_as<LinearKernel>(node, Epilogue(node))};
}

}  // namespace cameo::gpu

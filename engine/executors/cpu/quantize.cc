// Between floats and 8-bit integers that share one scale and one zero point.

#include "engine/executors/cpu/quantize.h"

#include "engine/executors/cpu/kernels.h"
#include "ops/composites/quantized.h"

namespace cameo::cpu {
namespace {

class QuantizationKernel final : public Kernel {
 public:
  explicit QuantizationKernel(const Node& node) : op_(node.op) {}

  std::string name() const override {
    return op_.as<Quantize>() ? "to bytes" : op_.as<Dequantize>() ? "from bytes" : "add bytes";
  }

 private:
  void run_one(const Call& call, Team& team) const override {
    const View &x = call.in[0], &y = call.out[0];
    const Quantization first = quantization_at(call, 1);
    parallel_ranges(team, y.size(), 1, [&](int64_t at, int64_t end) {
      if (op_.as<Quantize>()) return simd_.quantize(x.as<float>() + at, y.as<uint8_t>() + at, end - at, first);
      if (op_.as<Dequantize>()) return simd_.dequantize(x.as<uint8_t>() + at, y.as<float>() + at, end - at, first);
      simd_.add(x.as<uint8_t>() + at, first, call.in[3].as<uint8_t>() + at, quantization_at(call, 4),
                y.as<uint8_t>() + at, quantization_at(call, 6), end - at);
    });
  }

  const IntegerKernels& simd_ = integer_kernels();
  Op op_;
};

class FitQuantizationKernel final : public Kernel {
 public:
  explicit FitQuantizationKernel(const Node&) {}

  std::string name() const override { return "range"; }

 private:
  void run_one(const Call& call, Team&) const override {
    float low = 0, high = 0;
    simd_.cover(call.in[0].as<float>(), call.in[0].size(), low, high);
    const float scale = low == high ? 1 : (high - low) / 255, zero = -low;
    *call.out[0].as<float>() = scale;
    simd_.quantize(&zero, call.out[1].as<uint8_t>(), 1, {scale});
  }

  const IntegerKernels& simd_ = integer_kernels();
};

bool takes(const Node& node) {
  if (!node.op.as<Quantize>() && !node.op.as<Dequantize>()) return node.op.as<QuantizedAdd>() != nullptr;
  const Type &scale = node.inputs[1]->type, &zero = node.inputs[2]->type;
  // Constants are better expanded, and so folded.
  return !node.inputs[0]->constant && scale.dtype == DType::kFloat32 && is_byte_integer(zero.dtype) &&
         scale.rank() == 0 && zero.rank() == 0;
}

}  // namespace

const KernelFamily kQuantization{takes, compile_as<QuantizationKernel>};
const KernelFamily kFitQuantization{is_float32<FitQuantization>, compile_as<FitQuantizationKernel>};

}  // namespace cameo::cpu

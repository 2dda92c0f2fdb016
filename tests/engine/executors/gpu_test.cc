// These tests cover the ways in which the GPU executor divides and joins work. They run when $CAMEO_TEST_DEVICE names
// one of its drivers. Many are too large for the reference executor, and are compared with the CPU's kernels.
#include <cmath>

#include "cameo/devices.h"
#include "ops/composites/activation.h"
#include "ops/composites/attention.h"
#include "ops/composites/quantized.h"
#include "ops/primitives/order.h"
#include "tests/engine/networks.h"

namespace cameo::tests {
namespace {

Names tested_drivers() {
  const std::string device = tested_device();
  return device.starts_with("opencl") || device.starts_with("cuda") ? Names{device} : Names();
}

class GpuExecutor : public testing::TestWithParam<std::string> {
 protected:
  static void expect_as_on_cpu(const Tensors& inputs, const Formula& formula, Precision precision = Precision::kF32) {
    // An operand has 11 significant bits in TF32, and 8 in bfloat16.
    const double tolerance = precision == Precision::kF32 ? 1e-5 : precision == Precision::kTf32 ? 0x1p-10 : 0x1p-7;
    EXPECT_TRUE(is_close(Compiled(fixed_types(inputs), formula, {.precision = precision}).run(inputs),
                         Compiled(fixed_types(inputs), formula, {.device = "cpu"}).run(inputs), tolerance));
  }

  // Returns how much of the device's memory the formula's weights take.
  static size_t bytes_held(const Tensors& inputs, const Formula& formula, const Settings& settings = {}) {
    const Compiled compiled(fixed_types(inputs), formula, settings);
    return device_usage()[0].memory_in_use;
  }

  // Returns the launches of the first run of a new plan, which no driver can have recorded.
  static uint64_t launches_for(const Type& type, const Formula& formula, const std::vector<Tensors>& requests) {
    Compiled compiled({type}, formula);
    const uint64_t before = device_usage()[0].launches;
    compiled.run_together(requests);
    return device_usage()[0].launches - before;
  }

  Random random_{1};
};

TEST_P(GpuExecutor, ABatchSharesItsLaunchesAndKeepsItsBits) {
  std::vector<Tensors> requests;
  for (const int64_t length : {9, 24, 17, 5, 30, 12, 7, 21}) requests.push_back({random_.floats({1, length, kHidden})});
  const uint64_t for_one = launches_for(encoder_input(), encoder, {requests[0]});
  EXPECT_GT(for_one, 0);
  EXPECT_LE(2 * launches_for(encoder_input(), encoder, requests), 3 * for_one);

  // These are more than one launch holds, and some are thin enough to be joined row by row.
  for (const int64_t length : {1, 3, 1, 4, 2, 200}) requests.push_back({random_.floats({1, length, kHidden})});
  Compiled compiled({encoder_input()}, encoder);
  for (int round = 0; round < 3; ++round) {
    const std::vector<Invocation> together = compiled.run_together(requests);
    for (size_t i = 0; i < requests.size(); ++i)
      EXPECT_TRUE(has_same_bits(together[i].outputs.at(0), compiled.run(requests[i]))) << i;
  }
}

TEST_P(GpuExecutor, ARequestThatIsTooLargeDropsOutAlone) {
  const Formula formula = [](Builder&, const Exprs& in) {
    return reduce(ReduceFn::kMax, broadcast(in[0], {in[0].dim(0), 1 << 16}), {1});
  };
  Compiled compiled({{DType::kFloat32, {any_size(), 1}}}, formula);
  const Tensors small{random_.floats({2, 1})};
  const std::vector<Invocation> done = compiled.run_together({{random_.floats({1 << 16, 1})}, small});
  EXPECT_NE(done[0].error, nullptr);
  EXPECT_TRUE(has_same_bits(done[1].outputs.at(0), small[0]));
}

TEST_P(GpuExecutor, WeightsStayInSixteenBits) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    const Tensor weights = random_.floats({200, 72}).cast(dtype).cast(DType::kFloat32);
    const Formula formula = [&](Builder& b, const Exprs& in) { return matmul(in[0], b.constant(weights)); };
    for (const int64_t rows : {3, 40}) expect_right({random_.floats({rows, 200})}, formula);
    EXPECT_LT(bytes_held({random_.floats({3, 200})}, formula), 2.1 * weights.size());
  }
}

TEST_P(GpuExecutor, WeightsStayInTheirBlocks) {
  for (const int bits : {2, 4, 8}) {
    const int64_t columns = 36, blocks = 7, depth = bits == 4 ? 221 : 224;
    const Tensors constants{random_.floats({columns, blocks, 4 * bits}, 127).cast(DType::kInt32).cast(DType::kUint8),
                            random_.floats({columns, blocks}),
                            random_.floats(bits == 4 ? Sizes{} : Sizes{columns, blocks}, 3)};
    const Formula formula = [&](Builder& b, const Exprs& in) {
      return emit(BlockMatMul{bits},
                  {in[0], b.constant(constants[0]), b.constant(constants[1]), b.constant(constants[2])});
    };
    for (const int64_t rows : {2, 19}) expect_right({random_.floats({rows, depth})}, formula);
    EXPECT_EQ(bytes_held({random_.floats({2, depth})}, formula),
              constants[0].byte_size() + constants[1].byte_size() + constants[2].byte_size());
  }
}

// The last product is large enough for a vendor's library, and the others take tiles of several sizes.
TEST_P(GpuExecutor, LargeProductsInEachPrecision) {
  const Formula block = [](Builder& b, const Exprs& in) {
    Random weights(2);
    const int64_t width = *in[0].dim(1).constant();
    const Expr gate = emit(Activation{ActivationFn::kGelu}, {dense_layer(b, weights, in[0], width)});
    return dense_layer(b, weights, in[0], width) + gate;
  };
  for (const Precision precision : {Precision::kF32, Precision::kTf32, Precision::kBf16}) {
    for (const Sizes& shape : {Sizes{70, 520}, Sizes{2100, 512}})
      expect_as_on_cpu({random_.floats(shape)}, block, precision);
  }
}

TEST_P(GpuExecutor, OnlyAFloat16ModelIsMultipliedInFloat16) {
  const Tensor weights = random_.floats({512, 512}).cast(DType::kFloat16);
  const Formula in_half = [&](Builder& b, const Exprs& in) { return matmul(in[0], b.constant(weights)); };
  const Formula in_float = [&](Builder& b, const Exprs& in) {
    return matmul(in[0], cast(b.constant(weights), DType::kFloat32));
  };
  for (const int64_t rows : {70, 2100}) {
    // The results are rounded to float16, and may differ in its last place.
    const Tensors halves{random_.floats({rows, 512}).cast(DType::kFloat16)};
    EXPECT_TRUE(is_close(Compiled(fixed_types(halves), in_half).run(halves),
                         Compiled(fixed_types(halves), in_half, {.device = "cpu"}).run(halves), 0x1p-10));
  }
  expect_as_on_cpu({random_.floats({70, 512}, 1e6)}, in_float);
}

TEST_P(GpuExecutor, OperandsThatAreNotAligned) {
  for (const int64_t rows : {2, 40}) {
    expect_right({random_.floats({1 + rows * 32})}, [=](Builder& b, const Exprs& in) {
      Random weights(2);
      const Expr x = reshape(slice(-in[0], 0, 1, rows * 32), {rows, 32});
      return dense_layer(b, weights, x, 32) + x;
    });
  }
}

TEST_P(GpuExecutor, ConvolutionsOverThreeAxesAndInLargeGroups) {
  const Window cube{{2, 3, 2}, {1, 2, 1}, {2, 1, 1}, {1, 1, 0}, {0, 1, 2}};
  expect_right({random_.floats({2, 5, 6, 7, 8})}, [&](Builder& b, const Exprs& in) {
    return emit(Conv{cube}, {in[0], b.constant(Random(2).floats({12, 8, 2, 3, 2}))});
  });
  expect_right({random_.floats({1, 96, 9, 8})}, [](Builder& b, const Exprs& in) {
    Random weights(2);
    return maximum(conv_layer(b, weights, in[0], 36, {square_window(3), 3}), 0);
  });
}

TEST_P(GpuExecutor, AttentionOverManyKeysAndWideHeads) {
  const Formula formula = [](Builder&, const Exprs& in) { return emit(Attention{0.3, BadRow::kZeroMasked}, in); };
  for (const auto& [heads, queries, keys, depth] :
       {std::array<int64_t, 4>{6, 1, 3000, 64}, {4, 5, 400, 136}, {96, 100, 150, 32}}) {
    Tensors inputs{random_.floats({1, heads, queries, depth}), random_.floats({1, 2, keys, depth}),
                   random_.floats({1, 2, keys, depth}), random_.floats({1, heads, 1, keys})};
    // The first head sees no key, and the second sees only the later ones.
    std::ranges::fill(inputs[3].values<float>().first(keys + keys / 2), -INFINITY);
    expect_as_on_cpu(inputs, formula);
    if (heads == 96) expect_as_on_cpu(inputs, formula, Precision::kTf32);
    Compiled compiled(fixed_types(inputs), formula);
    size_t operands = 2 * inputs[0].byte_size();
    for (const Tensor& input : std::span(inputs).subspan(1)) operands += input.byte_size();
    compiled.run(inputs);
    EXPECT_LT(device_usage()[0].memory_in_use, 1.01 * operands) << "The scores must take no memory.";
  }
}

TEST_P(GpuExecutor, AttentionTakesItsLimitsWithoutAMask) {
  constexpr double kFills[] = {-INFINITY, std::numeric_limits<float>::lowest(), -2};
  for (int number = 0; number < 60; ++number) {
    const int64_t queries = random_.between(1, number % 2 == 0 ? 4 : 40), keys = random_.between(1, 300);
    Tensors inputs{random_.floats({2, 2, queries, 8}), random_.floats({2, 1, keys, 8}),
                   random_.floats({2, 1, keys, 8})};
    if (number % 5 == 0) inputs[2].values<float>()[random_.between(0, inputs[2].size() - 1)] = NAN;
    if (number % 7 == 0) inputs[1] = inputs[1].cast(DType::kFloat16), inputs[2] = inputs[2].cast(DType::kBfloat16);
    Attention op{0.4, static_cast<BadRow>(number % 3), static_cast<UnusedKeys>(random_.coin())};
    op.limits = {
        .latest = keys - queries + random_.between(-3, 3), .ragged = random_.coin(), .fill = kFills[number / 3 % 3]};
    if (random_.coin()) op.limits.earliest = keys - queries - random_.between(0, 70);
    if (op.unused_keys == UnusedKeys::kRead && random_.coin()) inputs.push_back(random_.floats({2, 1, 1, keys}));
    if (op.limits.ragged)
      inputs.push_back(Tensor::of<int64_t>({2, 2}, {0, keys, -random_.between(0, 9), random_.between(0, keys)}));
    const Names kernels = expect_right(inputs, [=](Builder&, const Exprs& in) { return emit(op, in); });
    EXPECT_EQ(std::ranges::count(kernels, "CachedAttention"), 1) << Op(op).to_string();
  }
}

TEST_P(GpuExecutor, AZeroedRowStillSpreadsNanFromTheValues) {
  for (const int64_t keys : {20, 300}) {
    Tensors inputs{random_.floats({1, 1, 3, 8}), random_.floats({1, 1, keys, 8}), random_.floats({1, 1, keys, 8})};
    inputs[0].values<float>()[0] = inputs[2].values<float>()[3] = NAN;
    for (const BadRow bad_row : {BadRow::kKeepNan, BadRow::kZeroMasked, BadRow::kZeroNan})
      expect_right(inputs, [=](Builder&, const Exprs& in) { return emit(Attention{0.3, bad_row}, in); });
  }
}

TEST_P(GpuExecutor, NormsOfVeryLongRows) {
  expect_right({random_.floats({3, 5000}), random_.floats({5000}), random_.floats({5000})},
               [](Builder&, const Exprs& in) {
                 return emit(Norm{true, 1e-5}, in);
               });
}

TEST_P(GpuExecutor, TopKKeepsTheOrderOfEqualValues) {
  for (const auto& [length, k] : {std::array<int64_t, 2>{5, 5}, {512, 1}, {513, 64}, {4700, 64}, {4700, 3}}) {
    // Whole numbers give many ties, of which some are between the two zeros.
    Tensor x = random_.floats({2, length}, 40).cast(DType::kInt32).cast(DType::kFloat32);
    for (const float odd : {-0.0f, NAN, -NAN, INFINITY, -INFINITY})
      x.values<float>()[random_.between(0, length - 1)] = odd;
    for (const bool largest : {true, false}) {
      const Formula formula = [=, k = k](Builder&, const Exprs& in) { return emit(TopK{k, largest}, in); };
      EXPECT_EQ(std::ranges::count(expect_right({x}, formula), "TopK"), 1);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, GpuExecutor, testing::ValuesIn(tested_drivers()));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuExecutor);

}  // namespace
}  // namespace cameo::tests

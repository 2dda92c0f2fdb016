// The cpu kernels against the reference, on seeded random shapes and every instruction set that this machine runs.
// With $CAMEO_TEST_DEVICE, the same cases test that device.
#include <cmath>

#include "cameo/engine.h"
#include "engine/executors/cpu/instruction_sets.h"
#include "ops/composites/activation.h"
#include "ops/composites/attention.h"
#include "ops/ml/distances.h"
#include "tests/engine/networks.h"

namespace cameo::tests {
namespace {

class Cpu : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (tested_device() != "cpu") return;
    limit_simd(GetParam());
    ASSERT_EQ(cpu::instruction_set_in_use(), GetParam());
  }
  void TearDown() override { limit_simd(cpu::instruction_sets().front()); }

  // This checks which kernel ran, so that no case passes by running on the reference executor itself.
  static void expect_kernel(const std::string& prefix, const Tensors& inputs, const Formula& formula,
                            double tolerance = 1e-5) {
    const Names kernels = expect_right(inputs, formula, tolerance);
    EXPECT_EQ(std::ranges::count(kernels, "reference"), 0);
    if (tested_device() != "cpu") return;
    EXPECT_TRUE(std::ranges::any_of(kernels, [&](const std::string& name) { return name.starts_with(prefix); }))
        << prefix << " is not among " << testing::PrintToString(kernels);
  }

  // Returns `layer`, followed by one of the epilogues that layers take.
  static Expr with_epilogue(int number, Expr layer, Expr residual) {
    switch (number % 7) {
      case 0: return layer;
      case 1: return minimum(maximum(layer, 0), 0.7);
      case 2: return maximum(layer + residual, 0);
      case 3: return emit(Activation{ActivationFn::kGelu}, {layer});
      case 4: return emit(Activation{ActivationFn::kSilu}, {layer}) + residual;
      case 5: return layer * minimum(maximum(layer + 3, 0), 6) / 6;
      default: return emit(Activation{ActivationFn::kGeluTanh}, {layer * 3 + residual});
    }
  }

  void expect_conv(const std::string& kernel, int number, const Sizes& image, int64_t channels, const Conv& conv) {
    Symbols symbols;
    Sizes result = *constant_shape(conv.window.slide_over(to_shape(image), symbols));
    result.back() = channels;
    expect_kernel(kernel, {random_.floats(image), random_.floats(result)}, [=](Builder& b, const Exprs& in) {
      Random weights(number);
      return with_epilogue(number, channels_last(conv_layer(b, weights, channels_first(in[0]), channels, conv)), in[1]);
    });
  }

  Window random_window(int rank) {
    Window window;
    for (int axis = 0; axis < rank; ++axis) {
      window.kernel.push_back(random_.between(1, 5));
      window.strides.push_back(random_.between(1, 3));
      window.dilations.push_back(random_.between(1, 2));
      window.pads_before.emplace_back(random_.between(0, window.kernel.back() / 2));
      window.pads_after.emplace_back(random_.between(0, window.kernel.back() / 2));
    }
    return window;
  }

  Sizes random_images(int rank, int64_t channels) {
    Sizes shape{random_.between(1, 2)};
    for (int axis = 0; axis < rank; ++axis) shape.push_back(random_.between(9, 19));
    shape.push_back(channels);
    return shape;
  }

  Random random_{1};
};

TEST_P(Cpu, Linear) {
  for (int number = 0; number < 48; ++number) {
    const int64_t rows = random_.between(1, number % 8 == 0 ? 500 : 14), columns = random_.between(2, 150);
    const int64_t depth = random_.between(1, number % 8 == 1 ? 2500 : 40);
    expect_kernel("linear", {random_.floats({rows, depth}), random_.floats({rows, columns})},
                  [=](Builder& b, const Exprs& in) {
                    Random weights(number);
                    return with_epilogue(number, dense_layer(b, weights, in[0], columns), in[1]);
                  });
  }
}

TEST_P(Cpu, LinearWithTransposedWeightsThatFitSixteenBits) {
  const Tensor weights = random_.floats({133, 702}).cast(DType::kBfloat16).cast(DType::kFloat32);
  for (const int64_t rows : {1, 2, 5, 19, 300}) {
    expect_kernel("linear (16-bit", {random_.floats({rows, 702})},
                  [&](Builder& b, const Exprs& in) { return matmul(in[0], swap_axes(b.constant(weights), 0, 1)); });
  }
}

TEST_P(Cpu, Bfloat16IsExactForValuesThatFitItAndNearForOthers) {
  const auto rounded = [](const Tensor& tensor) { return tensor.cast(DType::kBfloat16).cast(DType::kFloat32); };
  for (int number = 0; number < 16; ++number) {
    const int64_t channels = random_.between(1, number % 4 == 0 ? 900 : 60), columns = random_.between(2, 100);
    const Tensor image = random_.floats({1, 7, 9, channels});
    const Tensor weights = random_.floats(number % 2 == 0 ? Sizes{channels, columns} : Sizes{columns, channels, 3, 3});
    const auto layer_with = [number](const Tensor& tensor) {
      return [=](Builder& b, const Exprs& in) {
        return emit(number % 2 == 0 ? Op(MatMul{}) : Op(Conv{square_window(3, 2)}), {in[0], b.constant(tensor)});
      };
    };
    const Types types = fixed_types({image});
    const Settings halved{.precision = Precision::kBf16};
    EXPECT_TRUE(is_close(Compiled(types, layer_with(rounded(weights)), halved).run({rounded(image)}),
                         Compiled(types, layer_with(rounded(weights)), kAsWritten).run({rounded(image)})));
    const Tensor near = Compiled(types, layer_with(weights), halved).run({image});
    const Tensor exact = Compiled(types, layer_with(weights), kAsWritten).run({image});
    EXPECT_TRUE(is_close(near, exact, 0x1p-7));
    if (tested_device() != "cpu") continue;  // a device may keep all its bits
    EXPECT_TRUE(number % 2 == 1 || channels % 2 == 1 || !is_close(near, exact));
  }
}

TEST_P(Cpu, SkippingZerosChangesNoBit) {
  for (int number = 0; number < 12; ++number) {
    const int64_t channels = random_.between(48, 200), columns = random_.between(128, number == 0 ? 1200 : 300);
    const Formula layer = [=](Builder& b, const Exprs& in) {
      Random weights(number);
      const Conv conv{square_window(number % 4 == 1 ? 3 : 1, 2)};
      const Expr sums = channels_last(conv_layer(b, weights, channels_first(in[0]), columns, conv));
      return with_epilogue(number, sums, in[1]);
    };
    const Tensors dense{random_.floats({1, 21, 30, channels}), random_.floats({1, 11, 15, columns})};
    Tensors sparse{random_.floats(dense[0].shape()), dense[1]};
    for (float& value : sparse[0].values<float>()) value = value < 0.6f ? 0 : value;
    sparse[0].values<float>()[3] = NAN;
    // The first request of a batch decides whether zeros are skipped for all of them.
    Compiled compiled(fixed_types(dense), layer, {.threads = 1 + number % 3});
    const std::vector<Invocation> plain = compiled.run_together({dense, sparse});
    const std::vector<Invocation> skipping = compiled.run_together({sparse, dense});
    EXPECT_TRUE(is_close(skipping[0].outputs.at(0), plain[1].outputs.at(0), 0));
    EXPECT_TRUE(has_same_bits(skipping[1].outputs.at(0), plain[0].outputs.at(0)));
  }
}

// The number of rows decides how the depth is cut up, and whether 16-bit weights are widened beforehand.
TEST_P(Cpu, AProductGivesTheSameBitsAtEveryHeight) {
  for (int number = 0; number < 3; ++number) {
    const Tensor exact = random_.floats(number == 0 ? Sizes{88, 800, 1, 1} : Sizes{800, 88});
    const Tensor weights = number == 2 ? exact.cast(DType::kBfloat16).cast(DType::kFloat32) : exact;
    const Formula layer = [=](Builder& b, const Exprs& in) {
      return emit(number == 0 ? Op(Conv{square_window(1)}) : Op(MatMul{}), {in[0], b.constant(weights)});
    };
    Compiled compiled({{DType::kFloat32, {1, 1, any_size(), 800}}}, layer);
    const Tensors few{random_.floats({1, 1, 2, 800})};
    for (const int64_t rows : {20, 70}) {
      const Tensor together = compiled.run_together({{random_.floats({1, 1, rows, 800})}, few})[1].outputs.at(0);
      EXPECT_TRUE(tested_device() != "cpu" ? is_close(together, compiled.run(few))
                                           : has_same_bits(together, compiled.run(few)));
    }
  }
}

TEST_P(Cpu, WeightsAreHeldAsFloat16OnlyIfThatLosesNothing) {
  if (tested_device() != "cpu") GTEST_SKIP() << "Devices hold weights in their own way.";
  const std::pair<float, bool> kCases[] = {{0x1p-24f, true},  {-0x3FFp-24f, true}, {65504, true},
                                           {0x3p-25f, false}, {0x801p0f, false},   {65536, false}};
  for (const auto& [odd_one, fits] : kCases) {
    Tensor weights = random_.floats({128, 515}).cast(DType::kFloat16).cast(DType::kFloat32);
    weights.values<float>()[514] = odd_one;
    const Formula layer = [&](Builder& b, const Exprs& in) { return matmul(in[0], b.constant(weights)); };
    // Each row of the identity picks out a row of the weights.
    for (const int64_t rows : {1, 20, 128}) {
      Tensor identity = Tensor::zeros(DType::kFloat32, {rows, 128});
      for (int64_t i = 0; i < rows; ++i) identity.values<float>()[i * 129] = 1;
      Compiled compiled(fixed_types({identity}), layer);
      EXPECT_TRUE(is_close(compiled.run({identity}),
                           Tensor::wrap(DType::kFloat32, {rows, 515}, weights.data(), weights.owner()), 0));
      EXPECT_EQ(compiled.kernels({identity}).at(0), fits ? "linear (16-bit weights)" : "linear");
    }
  }
}

TEST_P(Cpu, ZeroTimesAnInfiniteWeightIsNan) {
  Tensor weights = random_.floats({128, 128});
  weights.values<float>()[0] = INFINITY;
  expect_kernel("linear", {Tensor::zeros(DType::kFloat32, {100, 128})},
                [&](Builder& b, const Exprs& in) { return matmul(in[0], b.constant(weights)); });
}

TEST_P(Cpu, MatMul) {
  for (int number = 0; number < 20; ++number) {
    const int64_t m = random_.between(1, number == 0 ? 600 : 20), n = random_.between(1, 90);
    const int64_t k = random_.between(1, number % 4 == 1 ? 700 : 30);
    const bool transposed = random_.coin();
    expect_kernel(
        "matmul", {random_.floats({2, 1, m, k}), random_.floats(transposed ? Sizes{3, n, k} : Sizes{3, k, n})},
        [=](Builder&, const Exprs& in) { return matmul(in[0], transposed ? swap_axes(in[1], 1, 2) : in[1]); });
  }
}

TEST_P(Cpu, Distances) {
  if (tested_device() != "cpu") GTEST_SKIP() << "Devices are not offered this op.";
  expect_kernel("distances", {random_.floats({3, 7}), random_.floats({7, 83})},
                [](Builder&, const Exprs& in) { return emit(SquaredDistances{}, in); });
}

TEST_P(Cpu, Convolution) {
  for (int number = 0; number < 30; ++number) {
    const int rank = 1 + number % 2;
    const int64_t groups = random_.between(1, 3);
    const Sizes images = random_images(rank, groups * random_.between(2, 24));
    const Window window = random_window(rank);
    const bool is_shallow = groups == 1 && images.back() < 16 && window.kernel.back() > 1 &&
                            window.dilations.back() == 1 && !window.may_crop();
    expect_conv(is_shallow ? "shallow conv" : "conv", number / 2, images, groups * random_.between(2, 30),
                {window, groups});
  }
  expect_conv("shallow conv", 1, {1, 23, 21, 3}, 70, {square_window(7, 2)});
  for (const int64_t columns : {5, 8, 16, 21, 32, 80}) {
    expect_conv("conv", static_cast<int>(columns), {1, 4, 5, 402}, columns, {square_window(columns % 2 * 2 + 1, 2)});
  }
  expect_conv("conv", 2, {1, 5, 6, 700}, 70, {square_window(3, 2)});
}

TEST_P(Cpu, WinogradConvolution) {
  for (int number = 0; number < 6; ++number) {
    Window window = square_window(3);
    for (Shape* pads : {&window.pads_before, &window.pads_after})
      *pads = {random_.between(0, 2), random_.between(0, 2)};
    const Sizes images{1 + number % 2, random_.between(14, 22), random_.between(14, 22), random_.between(16, 35)};
    expect_conv("winograd", number, images, random_.between(16, number == 0 ? 90 : 35), {window});
  }
  expect_conv("winograd", 2, {1, 11, 12, 141}, 131, {square_window(3)});
}

TEST_P(Cpu, AnInfinitePixelReachesOnlyItsOwnWindows) {
  Tensor image = random_.floats({1, 16, 16, 16});
  image.values<float>()[100] = INFINITY;
  image.values<float>()[1000] = NAN;
  expect_kernel("winograd", {image}, [](Builder& b, const Exprs& in) {
    Random weights(1);
    return maximum(conv_layer(b, weights, in[0], 16, {square_window(3)}), 0);
  });
}

TEST_P(Cpu, Depthwise) {
  for (int number = 0; number < 48; ++number) {
    const int64_t channels = random_.between(2, 50);
    const int rank = number % 8 == 0 ? 1 : 2;
    const Window window =
        number % 2 == 0 ? random_window(rank) : square_window(2 * random_.between(1, 3) + 1, random_.between(1, 2));
    expect_conv("depthwise", number / 2, random_images(rank, channels), channels, {window, channels});
  }
}

// Images of any size count as large, so small ones can stand in for them.
TEST_P(Cpu, BandsGiveTheSameBitsOnAnyNumberOfThreads) {
  for (int number = 0; number < 24; ++number) {
    const int64_t channels = random_.between(2, 20), wide = random_.between(8, 20);
    std::vector<Conv> convs;
    for (const int64_t groups : {int64_t{1}, wide, int64_t{1}}) {
      Window window = random_window(2);
      window.strides = {random_.between(1, 2), convs.empty() ? 2 : 1};
      window.pads_before[0] = random_.between(0, 6);  // so that some windows see only padding
      window.pads_after = {8, 8};
      window.kernel[0] += window.kernel[0] == 3;
      convs.push_back({window, groups});
    }
    const Formula formula = [=](Builder& b, const Exprs& in) {
      Random weights(number);
      Expr image = channels_first(in[0]);
      for (const Conv& conv : convs) image = maximum(conv_layer(b, weights, image, wide, conv), -0.1);
      return channels_last(image);
    };
    const Types images{{DType::kFloat32, {2, any_size(), any_size(), channels}}};
    const Tensors inputs{
        random_.floats({2, random_.between(1, 60), random_.between(1, number == 0 ? 900 : 20), channels})};
    Compiled alone(images, formula);
    const Tensor result = alone.run(inputs);
    EXPECT_TRUE(is_close(result, Compiled(images, formula, kAsWritten).run(inputs)));
    if (tested_device() != "cpu") continue;
    EXPECT_TRUE(alone.kernels(inputs).at(0).starts_with("bands of"));
    EXPECT_TRUE(has_same_bits(Compiled(images, formula, {.threads = 5}).run(inputs), result));
  }
}

TEST_P(Cpu, Pooling) {
  for (int number = 0; number < 36; ++number) {
    Pool pool{static_cast<PoolFn>(number % 3), random_window(1 + number % 2)};
    pool.window.ceil_mode = random_.coin();
    expect_kernel(pool.fn == PoolFn::kMax ? "max pool" : "mean pool",
                  {random_.floats(random_images(pool.window.rank(), random_.between(1, 40)))},
                  [=](Builder&, const Exprs& in) { return emit(pool, in); });
  }
}

TEST_P(Cpu, Attention) {
  for (int number = 0; number < 30; ++number) {
    const int64_t groups = random_.between(1, 2), heads = groups * random_.between(1, 3);
    const int64_t queries = number % 3 == 0 ? 1 : random_.between(2, number == 1 ? 300 : 40);
    const int64_t keys = random_.between(1, number == 2 ? 900 : 70), depth = random_.between(1, 40);
    Tensors inputs{random_.floats({2, heads, queries, depth}), random_.floats({2, groups, keys, depth}),
                   random_.floats({2, groups, keys, random_.coin() ? 32 : random_.between(1, 80)})};
    if (random_.coin()) {
      inputs.push_back(random_.floats({random_.between(1, 2), 1, random_.coin() ? queries : 1, keys}, 5));
      for (float& entry : inputs[3].values<float>()) entry = entry < -3 ? -INFINITY : entry;
    }
    const Attention attention{0.4, static_cast<BadRow>(random_.between(0, 2))};
    expect_kernel("attention", inputs, [=](Builder&, const Exprs& in) { return emit(attention, in); });
  }
}

TEST_P(Cpu, AttentionSkipsUnusedKeys) {
  for (int number = 0; number < 30; ++number) {
    const int64_t queries = number % 3 == 0 ? 1 : random_.between(2, 40), keys = random_.between(1, 70), depth = 16;
    const int64_t mask_heads = random_.coin() ? 4 : 1, mask_queries = random_.coin() ? queries : 1;
    Tensors inputs{random_.floats({1, 4, queries, depth}), random_.floats({1, 2, keys, depth}),
                   random_.floats({1, 2, keys, depth}), random_.floats({1, mask_heads, mask_queries, keys}, 5)};
    const std::span<float> mask = inputs[3].values<float>();
    for (float& entry : mask) entry = entry < -3 ? -INFINITY : entry;
    const int64_t first = random_.between(0, keys / 2), last = random_.between(first, keys);
    for (int64_t key = 0; key < keys; ++key) {
      if (key >= first && key < last && (number % 2 == 0 || random_.coin())) continue;
      for (int64_t at = key; at < std::ssize(mask); at += keys) mask[at] = -INFINITY;
      for (const int64_t row : {key, keys + key}) {
        inputs[1].values<float>()[row * depth] = NAN;
        inputs[2].values<float>()[row * depth] = INFINITY;
      }
    }
    const Attention attention{0.4, BadRow::kZeroMasked, UnusedKeys::kSkipped};
    const Formula formula = [=](Builder&, const Exprs& in) { return emit(attention, in); };
    expect_kernel("attention", inputs, formula);
    const Tensor result = Compiled(fixed_types(inputs), formula).run(inputs);
    EXPECT_TRUE(std::ranges::all_of(result.values<float>(), [](float x) { return std::isfinite(x); }));
  }
}

// A device gets these as a mask.
TEST_P(Cpu, AttentionWithLimits) {
  const Tensors inputs{random_.floats({2, 4, 20, 16}), random_.floats({2, 2, 90, 16}), random_.floats({2, 2, 90, 16}),
                       random_.floats({2, 1, 1, 90})};
  const Attention attention{.scale = 0.4, .limits = {.earliest = 40, .latest = 70}};
  expect_kernel("windowed attention", inputs, [=](Builder&, const Exprs& in) { return emit(attention, in); });
}

TEST_P(Cpu, AttentionInBfloat16IsNear) {
  for (int number = 0; number < 12; ++number) {
    const int64_t keys = random_.between(1, 150), depth = random_.between(1, 70);
    const Tensors inputs{random_.floats({1, 2, random_.between(1, 90), depth}), random_.floats({1, 2, keys, depth}),
                         random_.floats({1, 2, keys, random_.between(1, 80)})};
    const Formula attention = [](Builder&, const Exprs& in) { return emit(Attention{0.4}, in); };
    const Types types = fixed_types(inputs);
    EXPECT_TRUE(is_close(Compiled(types, attention, {.precision = Precision::kBf16}).run(inputs),
                         Compiled(types, attention, kAsWritten).run(inputs), 0x1p-6));
  }
}

TEST_P(Cpu, SoftmaxAndNorms) {
  for (int number = 0; number < 20; ++number) {
    const int64_t length = random_.between(2, 200);
    const Tensors inputs{random_.floats({random_.between(1, 9), length}, 30), random_.floats({length}),
                         random_.floats({length})};
    expect_kernel("softmax", inputs, [](Builder&, const Exprs& in) { return emit(Softmax{1}, {in[0]}); });
    expect_kernel("layer norm", inputs, [](Builder&, const Exprs& in) { return emit(Norm{true, 1e-5}, in); });
    expect_kernel("rms norm", inputs, [](Builder&, const Exprs& in) { return emit(Norm{false, 1e-5}, in); });
  }
}

TEST_P(Cpu, Reductions) {
  for (int number = 0; number < 30; ++number) {
    const auto fn = static_cast<ReduceFn>(number % 5);
    const std::vector<int> axes = std::vector<std::vector<int>>{{2}, {1}, {0, 1}}[number % 3];
    expect_kernel(
        std::string(name_of(fn)), {random_.floats({3, random_.between(2, 90), random_.between(2, 300)})},
        [=](Builder&, const Exprs& in) { return reduce(fn, in[0] * 0.1 + 1, axes); }, 2e-5);
  }
}

TEST_P(Cpu, EachFunctionIsAccurateForEachValue) {
  std::vector<float> values{0.0f, -0.0f, INFINITY, -INFINITY, NAN, 1e-30f, 3e38f, -3e38f, 88.7f, -80, 0.5f, -1};
  for (int i = 0; i < 501; ++i) values.push_back(std::ldexp(random_.floats({}).values<float>()[0], i % 16 - 10));
  const Tensors inputs{Tensor::of({std::ssize(values)}, values)};
  for (int fn = 0; fn < static_cast<int>(UnaryFn::kNot); ++fn) {
    const Formula formula = [fn](Builder&, const Exprs& in) { return unary(static_cast<UnaryFn>(fn), in[0]); };
    const Tensor ours = Compiled(fixed_types(inputs), formula).run(inputs);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto exact = static_cast<float>(apply_to_float(static_cast<UnaryFn>(fn), values[i]));
      ASSERT_TRUE(is_close(Tensor::of<float>({}, {ours.values<float>()[i]}), Tensor::of<float>({}, {exact}), 1e-6))
          << name_of(static_cast<UnaryFn>(fn)) << " of " << values[i];
    }
  }
}

TEST_P(Cpu, ChainsOverBroadcastAndStridedInputs) {
  for (int number = 0; number < 20; ++number) {
    const int64_t rows = random_.between(2, 70), columns = random_.between(2, number % 4 == 0 ? 2500 : 40);
    const Tensors inputs{random_.floats({rows, columns}), random_.floats({rows, 1}), random_.floats({columns, rows})};
    expect_kernel("", inputs, [](Builder&, const Exprs& in) {
      const Expr x = in[0] * in[1] - swap_axes(in[2], 0, 1);
      return select(less(in[0], 0.1) & ~equal(x, in[1]), minimum(x, 0.5), tanh(x) / (abs(in[0]) + 1));
    });
  }
}

TEST_P(Cpu, CopiesAndGathers) {
  for (int number = 0; number < 20; ++number) {
    const Tensor data = random_.floats({3, random_.between(3, 150), random_.between(3, 150)});
    const int axis = number % 3;
    expect_kernel(
        "copy", {data}, [=](Builder&, const Exprs& in) { return swap_axes(in[0], axis, (axis + 1) % 3); }, 0);
    expect_kernel(
        "concat", {data},
        [=](Builder&, const Exprs& in) {
          return concat({in[0], in[0]}, axis);
        },
        0);
    expect_kernel(
        "gather", {data, Tensor::of<int64_t>({2, 2}, {2, -1, 0, 2})},
        [=](Builder&, const Exprs& in) { return gather(in[0], in[1], axis); }, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Cpu,
                         testing::ValuesIn(tested_device() == "cpu" ? cpu::instruction_sets() : Names{"device"}),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cameo::tests

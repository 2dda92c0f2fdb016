// Times single kernels, for tuning. `make bench-kernels ARGS=--benchmark_filter=conv` runs some.
#include <benchmark/benchmark.h>

#include "ops/composites/attention.h"
#include "tests/engine/networks.h"

namespace cameo::tests {
namespace {

void time_formula(benchmark::State& state, const Tensors& inputs, const Formula& formula) {
  Compiled compiled(fixed_types(inputs), formula);
  for ([[maybe_unused]] auto run : state) benchmark::DoNotOptimize(compiled.run(inputs));
  const StepReport step = compiled.plan(inputs).steps.at(0);
  state.SetLabel(step.kernel);
  state.counters["flops"] = {static_cast<double>(step.flops), benchmark::Counter::kIsIterationInvariantRate};
}

void linear(benchmark::State& state) {
  Random random(1);
  time_formula(state, {random.floats({state.range(0), state.range(1)})},
               [&](Builder& b, const Exprs& in) { return dense_layer(b, random, in[0], state.range(2)); });
}
BENCHMARK(linear)->ArgNames({"rows", "depth", "columns"})->ArgsProduct({{1, 32, 512}, {384, 3072}, {1536}});

void time_conv(benchmark::State& state, int64_t groups) {
  Random random(1);
  const int64_t side = state.range(0), channels = state.range(1);
  Tensor image = random.floats({1, side, side, channels});
  for (float& value : image.values<float>()) value *= random.between(1, 100) > state.range(3) ? 1 : 0;
  time_formula(state, {image}, [&](Builder& b, const Exprs& in) {
    return channels_last(
        conv_layer(b, random, channels_first(in[0]), channels, {square_window(state.range(2)), groups}));
  });
}

const std::vector<std::string> kConvArguments{"side", "channels", "kernel", "percent_zeros"};

void conv(benchmark::State& state) { time_conv(state, 1); }
BENCHMARK(conv)->ArgNames(kConvArguments)->ArgsProduct({{14, 56}, {64, 256}, {1, 3}, {0, 60}});

void depthwise(benchmark::State& state) { time_conv(state, state.range(1)); }
BENCHMARK(depthwise)->ArgNames(kConvArguments)->ArgsProduct({{14, 56}, {144}, {3, 7}, {0}});

void attention(benchmark::State& state) {
  Random random(1);
  const Sizes keys{1, 6, state.range(1), 64};
  time_formula(state, {random.floats({1, 6, state.range(0), 64}), random.floats(keys), random.floats(keys)},
               [](Builder&, const Exprs& in) { return emit(Attention{0.125}, in); });
}
BENCHMARK(attention)->ArgNames({"queries", "keys"})->Args({1, 256})->Args({128, 128})->Args({1500, 1500});

}  // namespace
}  // namespace cameo::tests

#include "engine/graph/work.h"
#include "ops/composites/quantized.h"
#include "tests/engine/networks.h"

namespace cameo::tests {
namespace {

TEST(Arena, BuffersThatAreLiveTogetherNeverOverlapAtAnySize) {
  Random random(1);
  Symbols symbols;
  const Dim n = symbols.input();
  for (int round = 0; round < 100; ++round) {
    std::vector<ArenaPlan::LiveRange> ranges(30);
    for (int i = 0; i < 30; ++i) {
      const int first = static_cast<int>(random.between(0, 20));
      const Dim bytes = n * random.between(0, 50) + random.between(1, 3000);
      ranges[i] = {i, bytes, first, first + static_cast<int>(random.between(0, 6))};
    }
    const ArenaPlan arena(ranges, Sizes{64});
    const Sizes bound{random.between(0, 500)};
    Sizes offsets(30), ends(30);
    const int64_t size = arena.bind(bound, offsets, ends);
    ASSERT_GE(size, arena.lower_bound(bound));
    const auto end_of = [&](const ArenaPlan::LiveRange& t) { return offsets[t.buffer] + t.bytes.evaluate(bound); };
    for (const ArenaPlan::LiveRange& a : ranges) {
      ASSERT_LE(end_of(a), size);
      for (const ArenaPlan::LiveRange& b : std::span(ranges).first(a.buffer)) {
        if (a.last_step < b.first_step || b.last_step < a.first_step) continue;
        ASSERT_TRUE(end_of(a) <= offsets[b.buffer] || end_of(b) <= offsets[a.buffer]);
      }
    }
  }
}

TEST(Plan, TheArenaIsNearItsLowerBoundAtEveryLength) {
  const Compiled compiled({encoder_input()}, encoder);
  for (const Sizes& shape : {Sizes{1, 32, kHidden}, Sizes{1, 128, kHidden}, Sizes{8, 500, kHidden}}) {
    const PlanReport plan = compiled.plan({Tensor(DType::kFloat32, shape)});
    EXPECT_LE(plan.arena_bytes, plan.lower_bound_bytes * 11 / 10) << to_string(shape);
  }
}

TEST(Plan, AConvolutionOfBytesCountsAllItsTaps) {
  const Type zero{DType::kUint8, {}};
  const Types inputs{{DType::kUint8, {1, 5, 5, 4}}, zero, {DType::kUint8, {6, 4, 3, 3}}, zero};
  const Work work = work_of(IntegerProduct{Conv{square_window(3)}}, inputs, {{DType::kInt32, {1, 5, 5, 6}}}, {});
  EXPECT_EQ(work.flops, 2 * 5 * 5 * 6 * 4 * 3 * 3);
}

TEST(Plan, ViewsAndConcatCostNoStep) {
  const Formula formula = [](Builder&, const Exprs& in) {
    return concat({exp(slice(in[0], 1, 5, 4, -1)), tanh(reshape(in[0], {6, 4}))}, 0);
  };
  EXPECT_EQ(expect_right({Random(1).floats({4, 6})}, formula), (Names{"exp", "tanh"}));
}

TEST(Plan, AStepOverwritesAnInputOnlyIfThatIsReadInPlaceAndNeverAgain) {
  const Tensors inputs{Random(1).floats({64, 64})};
  const Formula in_place = [](Builder&, const Exprs& in) {
    return reduce(ReduceFn::kSum, emit(Softmax{1}, {emit(Softmax{1}, {exp(in[0])})}), {0});
  };
  EXPECT_EQ(Compiled(fixed_types(inputs), in_place).plan(inputs).arena_bytes, inputs[0].byte_size());
  expect_right(inputs, [](Builder&, const Exprs& in) {
    const Expr x = emit(Softmax{1}, {in[0]});
    return reduce(ReduceFn::kMax, x - swap_axes(x, 0, 1), {0});
  });
}

}  // namespace
}  // namespace cameo::tests

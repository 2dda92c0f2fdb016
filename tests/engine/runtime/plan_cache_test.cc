#include "ops/primitives/indexing.h"
#include "tests/engine/networks.h"

namespace cameo::tests {
namespace {

void expect_same_bits_every_way(const Type& type, const Formula& network, const std::vector<Sizes>& shapes) {
  Random random(1);
  std::vector<Tensors> requests;
  Tensors alone;
  Compiled single({type}, network);
  for (const Sizes& shape : shapes) alone.push_back(single.run(requests.emplace_back(1, random.floats(shape))));
  for (const int threads : {1, 2, 7}) {
    Compiled compiled({type}, network, {.threads = threads});
    const std::vector<Invocation> together = compiled.run_together(requests);
    for (size_t i = 0; i < shapes.size(); ++i) {
      EXPECT_TRUE(has_same_bits(compiled.run(requests[i]), alone[i])) << threads << " threads, request " << i;
      EXPECT_TRUE(has_same_bits(together[i].outputs.at(0), alone[i])) << threads << " threads, request " << i;
    }
  }
}

TEST(PlanCache, AnEncoderGivesTheSameBitsAloneInAListAndOnAnyThreads) {
  expect_same_bits_every_way(encoder_input(), encoder,
                             {{1, 1, kHidden}, {3, 17, kHidden}, {1, 300, kHidden}, {2, 5, kHidden}});
}

TEST(PlanCache, AClassifierGivesTheSameBitsAloneInAListAndOnAnyThreads) {
  expect_same_bits_every_way(classifier_input(), image_classifier,
                             {{1, 3, 5, 7}, {2, 3, 33, 41}, {1, 3, 128, 96}, {1, 3, 1, 1}});
}

TEST(PlanCache, ARequestThatFailsDropsOutAlone) {
  const Formula lookup = [](Builder& b, const Exprs& in) {
    return gather(b.constant(Tensor::of<float>({3}, {10, 20, 30})), in[0], 0) + 1;
  };
  const auto index = [](int64_t value) { return Tensors{Tensor::of<int64_t>({1}, {value})}; };
  const std::vector<Invocation> done =
      Compiled({{DType::kInt64, {any_size()}}}, lookup).run_together({index(0), index(3), index(-1)});
  EXPECT_EQ(done[0].outputs.at(0).values<float>()[0], 11);
  ASSERT_TRUE(done[1].error);
  EXPECT_THROW(std::rethrow_exception(done[1].error), Error);
  EXPECT_EQ(done[2].outputs.at(0).values<float>()[0], 31);
}

TEST(PlanCache, ARequestThatBreaksAGuardGetsAnotherPlan) {
  const Type vector{DType::kFloat32, {any_size()}};
  Compiled sum({vector, vector}, [](Builder&, const Exprs& in) { return in[0] + in[1]; });
  const Tensor one = Tensor::of<float>({1}, {10}), two = Tensor::of<float>({2}, {1, 2});
  EXPECT_TRUE(has_same_bits(sum.run({two, two}), Tensor::of<float>({2}, {2, 4})));
  EXPECT_TRUE(has_same_bits(sum.run({one, two}), Tensor::of<float>({2}, {11, 12})));
  EXPECT_TRUE(has_same_bits(sum.run({two, one}), Tensor::of<float>({2}, {11, 12})));
  EXPECT_THROW(sum.run({two, Tensor::zeros(DType::kFloat32, {3})}), Error);
}

TEST(PlanCache, EachRequestBindsItsOwnSizesThatDependOnData) {
  const Formula positives = [](Builder&, const Exprs& in) {
    return gather(in[0], squeeze(emit(NonZero{}, {less(0, in[0])}), 0), 0) * 2;
  };
  const std::vector<Invocation> done =
      Compiled({{DType::kFloat32, {3}}}, positives)
          .run_together({{Tensor::of<float>({3}, {1, -1, 2})}, {Tensor::of<float>({3}, {0, -1, -2})}});
  EXPECT_TRUE(has_same_bits(done[0].outputs.at(0), Tensor::of<float>({2}, {2, 4})));
  EXPECT_EQ(done[1].outputs.at(0).shape(), Sizes{0});
}

}  // namespace
}  // namespace cameo::tests

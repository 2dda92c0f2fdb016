#include <thread>

#include "cameo/devices.h"
#include "cameo/engine.h"
#include "cameo/memory.h"
#include "cameo/reclaim.h"
#include "tests/engine/harness.h"
#include "tests/engine/onnx_writer.h"

namespace cameo::tests {
namespace {

using namespace onnx;

// The heads are wide enough for a device to be worth its copies.
constexpr int64_t kHead = 128, kWidth = 2 * kHead, kPrompt = 100;

// Each decoder has two heads, and uses the tokens `x` as its queries, keys and values.
std::string decoder(const std::string& spelling, const std::string& rows = "1", const std::string& length = "past") {
  const ElementType type = spelling == "float16" ? kFloat16 : kFloat;
  const Names past{rows, "2", length, "128"}, present{rows, "2", "all", "128"}, tokens{rows, "tokens", "256"};
  Names inputs{port("x", type, tokens), port("past_key", type, past), port("past_value", type, past)};
  const Names outputs{port("y", type, tokens), port("present_key", type, present),
                      port("present_value", type, present)};
  const Names results{"y", "present_key", "present_value"}, with_past{"x", "x", "x", "", "past_key", "past_value"};
  const Names heads{attribute("q_num_heads", 2), attribute("kv_num_heads", 2), attribute("is_causal", 1)};

  if (spelling == "GroupQueryAttention") {
    inputs.insert(inputs.end(), {port("last", kInt32, {rows}), port("total", kInt32, {})});
    return graph(inputs, outputs,
                 {node(spelling, {"x", "x", "x", "past_key", "past_value", "last", "total"}, results,
                       {attribute("num_heads", 2), attribute("kv_num_heads", 2)}, "com.microsoft")});
  }
  if (spelling != "If") return graph(inputs, outputs, {node("Attention", with_past, results, heads)});
  const auto branch = [&](const Names& operands) {
    return graph({}, {untyped_port("a"), untyped_port("b"), untyped_port("c")},
                 {node("Attention", operands, {"a", "b", "c"}, heads)});
  };
  inputs.push_back(port("has_past", kBool, {"1"}));
  return graph(inputs, outputs,
               {node("If", {"has_past"}, results,
                     {graph_attribute("then_branch", branch(with_past)),
                      graph_attribute("else_branch", branch({"x", "x", "x"}))})});
}

class KvCaches : public testing::TestWithParam<std::string> {
 protected:
  explicit KvCaches(ModelOptions options = {}) : options_(std::move(options)) {}

  // Runs these tokens of the text, after the first `past` positions of the state. Returns `y`.
  Tensor step(SequenceState& state, int64_t past, const Tensor& tokens, bool last_position_only = false) const {
    Request request{.inputs = {{"x", tokens.cast(model_->info().inputs[0].dtype)}},
                    .state = &state,
                    .last_position_only = last_position_only};
    const auto total = static_cast<int32_t>(past + tokens.shape()[1]);
    if (GetParam() == "If") request.inputs.push_back({"has_past", Tensor::of<bool>({1}, {past > 0})});
    if (GetParam() == "GroupQueryAttention") {
      request.inputs.push_back({"last", Tensor::of<int32_t>({1}, {total - 1})});
      request.inputs.push_back({"total", Tensor::of<int32_t>({}, {total})});
    }
    model_->run(std::array{&request});
    if (request.error) throw Error(*request.error);
    return request.outputs[0];
  }

  Tensor step(SequenceState& state, const Tensor& tokens) const { return step(state, *state.length(), tokens); }

  // Returns `y` for the last piece, from a sequence that has run these pieces and nothing else.
  Tensor alone(const Tensors& pieces) const {
    SequenceState state;
    Tensor y;
    for (const Tensor& piece : pieces) y = step(state, piece);
    return y;
  }

  // Returns a sequence that has run the prompt and one token, and so has spare capacity however it is spelled.
  SequenceState started() const {
    SequenceState state;
    for (const Tensor& piece : {prompt_, a_}) step(state, piece);
    return state;
  }

  // Returns whether a step leaves the KV cache where it is.
  bool steps_in_place(SequenceState& state, const Tensor& tokens) const {
    state.begin();  // This keeps the old cache alive beside any new one.
    const size_t before = memory_in_use();
    step(state, tokens);
    const bool has_stayed = memory_in_use() < before + state.bytes() / 4;
    state.commit();
    return has_stayed;
  }

  const ModelOptions options_;
  Engine engine_{1};
  const std::unique_ptr<Model> model_ = load(engine_, decoder(GetParam()), options_);
  Random random_{1};
  const Tensor prompt_ = random_.floats({1, kPrompt, kWidth}), a_ = random_.floats({1, 1, kWidth}),
               b_ = random_.floats({1, 2, kWidth}), c_ = random_.floats({1, 1, kWidth});
};

TEST_P(KvCaches, GrowInPlace) {
  SequenceState state = started();
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(steps_in_place(state, b_));
  EXPECT_EQ(state.length(), kPrompt + 41);

  // Nor does a step make a copy that it drops again, such as one in float32.
  std::vector<Sizes> shapes{{1, 1, kWidth}, {1, 2, 4000, kHead}, {1, 2, 4000, kHead}, {1}, {}};
  shapes.resize(model_->info().inputs.size());
  for (const StepReport& step : model_->plan(shapes).steps) {
    if (step.op != "Concat" && step.op != "ExtendCache") {
      EXPECT_EQ(step.output.find("4001"), std::string::npos) << step.op;
    }
  }
}

TEST_P(KvCaches, GiveTheSameBitsHoweverTheTextIsCut) {
  SequenceState state;
  Tensor last;
  for (int64_t first = 0, count = 1; first < kPrompt; first += count, count = std::min(2 * count, kPrompt - first)) {
    const Tensor piece =
        Tensor::wrap(DType::kFloat32, {1, count, kWidth}, &prompt_.values<float>()[first * kWidth], nullptr);
    last = step(state, first, piece, true);
  }
  const Tensor all = alone({prompt_});
  const std::byte* last_row = all.data() + all.byte_size() / kPrompt * (kPrompt - 1);
  EXPECT_TRUE(has_same_bits(last, Tensor::wrap(all.dtype(), {1, 1, kWidth}, last_row, nullptr)));
}

TEST_P(KvCaches, AreTruncatedInPlace) {
  SequenceState state = started();
  step(state, b_);
  state.truncate(kPrompt);
  EXPECT_TRUE(steps_in_place(state, c_));
  EXPECT_TRUE(has_same_bits(step(state, a_), alone({prompt_, c_, a_})));
  EXPECT_THROW(state.truncate(kPrompt + 3), Error);

  SequenceState fresh;
  step(fresh, prompt_);
  fresh.truncate(0);
  EXPECT_TRUE(has_same_bits(step(fresh, b_), alone({b_})));
}

TEST_P(KvCaches, SurviveAStepAfterATruncationThatIsRolledBack) {
  SequenceState state = started();
  state.begin();
  state.truncate(kPrompt - 1);
  step(state, b_);
  state.rollback();
  EXPECT_TRUE(steps_in_place(state, c_));
  EXPECT_TRUE(has_same_bits(step(state, b_), alone({prompt_, a_, c_, b_})));
}

TEST_P(KvCaches, AreSharedByForksUntilTheyDiffer) {
  const SequenceState prefix = started();
  SequenceState first = prefix.fork(), second = prefix.fork();
  EXPECT_TRUE(steps_in_place(first, b_));
  EXPECT_FALSE(steps_in_place(second, c_));
  EXPECT_TRUE(has_same_bits(step(first, a_), alone({prompt_, a_, b_, a_})));
  EXPECT_TRUE(has_same_bits(step(second, a_), alone({prompt_, a_, c_, a_})));

  first = SequenceState();
  SequenceState third = prefix.fork();
  EXPECT_TRUE(steps_in_place(third, c_));
}

TEST_P(KvCaches, KeepForksApartOnManyThreads) {
  const SequenceState prefix = started();
  const Tensors endings{a_, b_, c_};
  Tensors expected;
  for (const Tensor& ending : endings) expected.push_back(alone({prompt_, a_, ending, a_}));
  std::vector<std::jthread> threads(endings.size());
  for (size_t i = 0; i < endings.size(); ++i) {
    threads[i] = std::jthread([&, i] {
      for (int round = 0; round < 30; ++round) {
        SequenceState own = prefix.fork();
        step(own, endings[i]);
        EXPECT_TRUE(has_same_bits(step(own, a_), expected[i]));
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(SpelledAs, KvCaches, testing::Values("Concat", "float16", "GroupQueryAttention", "If"),
                         [](const auto& instance) { return instance.param; });

class DeviceKvCaches : public KvCaches {
 protected:
  DeviceKvCaches() : KvCaches({.device = tested_device()}) {}
};

TEST_P(DeviceKvCaches, StayOnTheDeviceAsTheyGrow) {
  const auto bytes_moved = [] { return device_usage()[0].bytes_uploaded + device_usage()[0].bytes_downloaded; };
  SequenceState state = started();
  const SequenceState fork = state.fork();
  // This is enough steps to outgrow the first capacity.
  for (int i = 0; i < 40; ++i) {
    const uint64_t before = bytes_moved();
    step(state, b_);
    EXPECT_GT(bytes_moved(), before);
    EXPECT_LE(bytes_moved() - before, 3 * b_.byte_size());
  }
  SequenceState other = fork.fork();
  EXPECT_TRUE(has_same_bits(step(other, c_), alone({prompt_, a_, c_})));
}

INSTANTIATE_TEST_SUITE_P(On, DeviceKvCaches,
                         testing::ValuesIn(tested_device() == "cpu"
                                               ? Names()
                                               : Names{"Concat", "float16", "GroupQueryAttention", "If"}),
                         [](const auto& instance) { return instance.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DeviceKvCaches);

// The model has two rows, in a buffer of this length or else in one that grows.
class PaddedCache : public testing::TestWithParam<std::string> {
 protected:
  explicit PaddedCache(ModelOptions options = {}) : options_(std::move(options)) {}

  // A sequence runs twice: with its cache held, and with the cache passed in and out.
  struct Sequence {
    SequenceState state;
    Tensors passed;
    std::vector<int32_t> ends;
  };

  // Adds a token after this many entries of each row, and expects the same bits from both runs.
  void step(Sequence& sequence, std::vector<int32_t> kept) {
    const int32_t total = std::ranges::max(kept) + 1;
    Request held{.inputs = {{"x", random_.floats({2, 1, kWidth})},
                            {"last", Tensor::of({2}, kept)},
                            {"total", Tensor::of<int32_t>({}, {total})}},
                 .wanted = {"y", "present_key", "present_value"},
                 .state = &sequence.state};
    std::vector<NamedTensor> inputs = held.inputs;
    inputs.insert(inputs.end(), {{"past_key", sequence.passed[0]}, {"past_value", sequence.passed[1]}});
    if (sequence.ends.empty()) held.inputs = inputs;
    model_->run(std::array{&held});
    const Tensors expected = model_->run(inputs);
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(has_same_bits(held.outputs.at(i), expected[i])) << "output " << i;
    sequence.passed = {expected[1], expected[2]};
    sequence.ends = {kept[0] + 1, kept[1] + 1};
  }

  Sequence started() {
    const Sizes shape{2, 2, GetParam() == "past" ? 40 : std::stoll(GetParam()), kHead};
    Sequence sequence{.passed = {random_.floats(shape), random_.floats(shape)}};
    step(sequence, {40, 9});
    return sequence;
  }

  void step_forks_at_random() {
    std::vector<Sequence> forks;
    forks.push_back(started());
    for (int number = 0; number < 80; ++number) {
      Sequence& sequence = forks[random_.between(0, std::ssize(forks) - 1)];
      Sequence fork{sequence.state.fork(), sequence.passed, sequence.ends};
      std::vector<int32_t> kept = sequence.ends;
      if (number % 3 == 0)
        kept[1] = static_cast<int32_t>(random_.between(std::max(kept[1] - 2, 0), std::min(kept[1] + 3, kept[0])));
      if (number % 10 == 0) kept[1] = kept[0];
      step(sequence, kept);
      if (forks.size() == 3) forks.erase(forks.begin() + random_.between(0, 2));
      forks.push_back(std::move(fork));
    }
  }

  const ModelOptions options_;
  Engine engine_{1};
  const std::unique_ptr<Model> model_ = load(engine_, decoder("GroupQueryAttention", "2", GetParam()), options_);
  Random random_{1};
};

TEST_P(PaddedCache, GrowsInPlace) {
  Sequence sequence = started();
  for (int i = 0; i < 10; ++i) {
    const SequenceState before = sequence.state.fork();
    while (reclaim_one()) continue;
    const size_t in_use = memory_in_use();
    step(sequence, sequence.ends);
    while (reclaim_one()) continue;
    EXPECT_LT(memory_in_use(), in_use + before.bytes() / 4);
  }
  EXPECT_EQ(sequence.state.length(), std::nullopt);
}

TEST_P(PaddedCache, KeepsForksApartWhereverTheyWrite) { step_forks_at_random(); }

INSTANTIATE_TEST_SUITE_P(OfLength, PaddedCache, testing::Values("200", "past"),
                         [](const auto& instance) { return instance.param; });

class DevicePaddedCache : public PaddedCache {
 protected:
  DevicePaddedCache() : PaddedCache({.device = tested_device()}) {}
};

TEST_P(DevicePaddedCache, KeepsForksApartWhereverTheyWrite) {
  const Sequence kept = started();
  EXPECT_GE(device_usage()[0].memory_in_use, kept.state.bytes()) << "The cache must be on the device.";
  step_forks_at_random();
}

TEST_P(DevicePaddedCache, AgreesWithTheCpuAndRefusesARowThatIsTooLong) {
  const Sizes shape{2, 2, GetParam() == "past" ? 40 : std::stoll(GetParam()), kHead};
  const auto inputs = [&, x = random_.floats({2, 1, kWidth}), past = random_.floats(shape)](int32_t last) {
    return std::vector<NamedTensor>{{"x", x},
                                    {"last", Tensor::of<int32_t>({2}, {last, 9})},
                                    {"total", Tensor::of<int32_t>({}, {41})},
                                    {"past_key", past},
                                    {"past_value", past}};
  };
  const auto on_cpu = load(engine_, decoder("GroupQueryAttention", "2", GetParam()));
  EXPECT_THROW(model_->run(inputs(41)), Error);
  const Tensors outputs = model_->run(inputs(40)), expected = on_cpu->run(inputs(40));
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(is_close(outputs[i], expected[i])) << "output " << i;
}

INSTANTIATE_TEST_SUITE_P(On, DevicePaddedCache,
                         testing::ValuesIn(tested_device() == "cpu" ? Names() : Names{"200", "past"}),
                         [](const auto& instance) { return instance.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DevicePaddedCache);

TEST(SequenceState, CannotTakeBackARunningSum) {
  Engine engine(1);
  const auto model = load(engine, graph({port("x", kFloat, {"2"}), port("sum", kFloat, {"2"})},
                                        {port("sum_out", kFloat, {"2"})}, {node("Add", {"x", "sum"}, {"sum_out"})}));
  SequenceState state;
  Request request{.inputs = {{"x", Tensor::of<float>({2}, {1, 2})}}, .wanted = {"sum_out"}, .state = &state};
  model->run(std::array{&request});
  EXPECT_EQ(state.length(), std::nullopt);
  EXPECT_THROW(state.truncate(0), Error);

  SequenceState fork = state.fork();
  for (SequenceState* each : {&fork, &state}) {
    request.state = each;
    model->run(std::array{&request});
    EXPECT_TRUE(has_same_bits(request.outputs.at(0), Tensor::of<float>({2}, {2, 4})));
  }
}

}  // namespace
}  // namespace cameo::tests

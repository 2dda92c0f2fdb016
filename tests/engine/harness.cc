#include "tests/engine/harness.h"

#include <cmath>
#include <cstring>

#include "engine/runtime/choose_target.h"
#include "engine/runtime/execution/executable.h"
#include "engine/runtime/execution/profiler.h"

namespace cameo::tests {
namespace {

std::shared_ptr<const Subgraph> as_subgraph(const Types& inputs, const Formula& formula) {
  Subgraph subgraph{[formula](Builder& builder, const Exprs& in) { return Exprs{formula(builder, in)}; }};
  for (const Type& type : inputs) subgraph.parameters.push_back({type});
  return std::make_shared<const Subgraph>(std::move(subgraph));
}

std::vector<const Tensor*> addresses(const Tensors& tensors) {
  std::vector<const Tensor*> pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

}  // namespace

std::string tested_device() {
  const char* device = std::getenv("CAMEO_TEST_DEVICE");
  return device ? device : "cpu";
}

Compiled::Compiled(const Types& inputs, const Formula& formula, const Settings& settings)
    : pool_(settings.threads),
      plans_(as_subgraph(inputs, formula),
             {choose_target(pool_, {settings.device, settings.precision}, settings.threads, {}), settings.optimize}) {
  plans_.compile_ahead();
}

Tensor Compiled::run(const Tensors& inputs) {
  const Invocation invocation = run_together({inputs})[0];
  if (invocation.error) std::rethrow_exception(invocation.error);
  return invocation.outputs[0];
}

std::vector<Invocation> Compiled::run_together(const std::vector<Tensors>& requests) {
  const Request patient;
  std::vector<std::vector<const Tensor*>> inputs(requests.size());
  std::vector<Invocation> invocations(requests.size());
  std::vector<Invocation*> list(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    inputs[i] = addresses(requests[i]);
    invocations[i] = {inputs[i], {&patient}};
    list[i] = &invocations[i];
  }
  PoolTeam team(pool_, pool_.threads());
  RunContext context{team};
  plans_.run(list, context);
  return invocations;
}

PlanReport Compiled::plan(const Tensors& inputs) const {
  const PlanCache::Binding binding = plans_.bind(addresses(inputs));
  PlanReport report = report_plan(binding.executable->plan(), binding.frame->symbols());
  report.near_misses = binding.executable->near_misses();
  return report;
}

Names Compiled::kernels(const Tensors& inputs) const {
  Names names;
  for (const StepReport& step : plan(inputs).steps) names.push_back(step.kernel);
  return names;
}

Types fixed_types(const Tensors& tensors) {
  Types types;
  for (const Tensor& tensor : tensors) types.push_back(Type::of(tensor));
  return types;
}

Tensor Random::floats(Sizes shape, float scale) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  for (float& value : tensor.values<float>()) value = scale * (static_cast<float>(engine_()) * 0x1p-31f - 1);
  return tensor;
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (Type::of(actual) != Type::of(expected)) {
    return testing::AssertionFailure() << to_string(Type::of(actual)) << " is not " << to_string(Type::of(expected));
  }
  const Tensor ours = actual.cast(DType::kFloat64), theirs = expected.cast(DType::kFloat64);
  const std::span<const double> a = ours.values<double>(), b = theirs.values<double>();
  double largest = 0;
  for (const double value : b) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) || std::abs(a[i] - b[i]) <= tolerance * largest)
      continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape()) << " is " << a[i]
                                       << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult has_same_bits(const Tensor& actual, const Tensor& expected) {
  if (Type::of(actual) == Type::of(expected) && std::memcmp(actual.data(), expected.data(), actual.byte_size()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the bits differ: " << is_close(actual, expected, 0).message();
}

Names expect_right(const Tensors& inputs, const Formula& formula, double tolerance) {
  Compiled optimized(fixed_types(inputs), formula);
  EXPECT_TRUE(
      is_close(optimized.run(inputs), Compiled(fixed_types(inputs), formula, kAsWritten).run(inputs), tolerance))
      << testing::PrintToString(optimized.kernels(inputs));
  for (const PlanReport plan = optimized.plan(inputs); const StepReport& step : plan.steps) {
    if (!plan.devices.empty() && step.op != "Copy") {  // a view of an input is made dense where it lies
      EXPECT_EQ(step.executor, plan.devices[0].name) << step.op << ": " << step.declined;
    }
  }
  return optimized.kernels(inputs);
}

Window square_window(int64_t kernel, int64_t stride) {
  return {{kernel, kernel}, {stride, stride}, {1, 1}, {kernel / 2, kernel / 2}, {kernel / 2, kernel / 2}};
}

}  // namespace cameo::tests

#include "engine/runtime/profiler.h"

#include <algorithm>

#include "ops/composites/attention.h"

namespace cameo {
namespace {

int64_t count_of(const Place& place, Ints symbols) { return product(place.shape).evaluate(symbols); }

// Two for each multiply-add of the textbook algorithm. Other ops count one for each element.
int64_t flops_of(const Step& step, Ints symbols) {
  if (step.outputs.empty() || step.op.is(OpClass::kGather)) return 0;
  const Shape& output = step.outputs[0].shape;
  if (!step.op.is(OpClass::kContraction) || step.inputs.size() < 2) return product(output).evaluate(symbols);
  const Shape &a = step.inputs[0].shape, &b = step.inputs[1].shape;
  if (step.op.as<Attention>()) return (2 * product(std::span(a).first(3)) * b[2] * (a[3] + output[3])).evaluate(symbols);
  const Dim depth = step.op.name().starts_with("Conv") ? product(std::span(b).subspan(1)) : a.back();
  return (2 * product(output) * depth).evaluate(symbols);
}

int64_t bytes_of(const Step& step, const Ints symbols) {
  const auto bytes = [&](const Place& place) { return count_of(place, symbols) * static_cast<int64_t>(size_of(place.dtype)); };
  int64_t read = 0, written = 0;
  for (const Place& place : step.inputs) read += bytes(place);
  for (const Place& place : step.outputs) written += bytes(place);
  return written + (step.op.is(OpClass::kGather) ? std::min(read, written) : read);
}

StepReport describe_step(const Step& step, Ints symbols) {
  StepReport report{step.origin, std::string(step.op.name()), "runtime", "reference"};
  if (step.kernel) {
    report.executor = step.executor->name();
    report.kernel = step.kernel->name();
  }
  if (!step.outputs.empty()) {
    const Place& output = step.outputs[0];
    report.output = to_string(Type{output.dtype, to_shape(evaluate(output.shape, symbols)), output.ranked});
  }
  return report;
}

}  // namespace

PlanReport report_plan(const Plan& plan, Ints symbols) {
  PlanReport report;
  for (const Step& step : plan.steps) {
    StepReport& entry = report.steps.emplace_back(describe_step(step, symbols));
    entry.flops = flops_of(step, symbols);
    entry.bytes = bytes_of(step, symbols);
  }
  std::vector<int64_t> offsets(plan.buffers.size()), ends(plan.buffers.size());
  for (const ArenaPlan& arena : plan.arenas) {
    report.arena_bytes = std::max(report.arena_bytes, arena.bind(symbols, offsets, ends));
    report.lower_bound_bytes = std::max(report.lower_bound_bytes, arena.lower_bound(symbols));
  }
  return report;
}

void Profiler::finish_step(const Step& step, Ints symbols) {
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start_;
  if (step.op.is(OpClass::kControl)) return;  // the steps inside it have been counted
  const auto [position, is_new] = positions_.try_emplace(&step, totals_.size());
  if (is_new) totals_.push_back(describe_step(step, symbols));
  StepReport& total = totals_[position->second];
  total.ms += elapsed.count();
  total.flops += flops_of(step, symbols);
  total.bytes += bytes_of(step, symbols);
}

std::vector<StepReport> Profiler::steps(int runs) const {
  std::vector<StepReport> means = totals_;
  for (StepReport& step : means) {
    step.ms /= runs;
    step.flops /= runs;
    step.bytes /= runs;
  }
  return means;
}

}  // namespace cameo

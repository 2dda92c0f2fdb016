#include "engine/runtime/execution/profiler.h"

#include <algorithm>

#include "engine/executors/plugins/device.h"
#include "engine/graph/work.h"

namespace cameo {
namespace {

Work work_of(const Step& step, Ints symbols) {
  const auto types_at = [](const std::vector<Place>& places) {
    Types types;
    for (const Place& place : places) types.push_back({place.dtype, place.shape});
    return types;
  };
  return work_of(step.op, types_at(step.inputs), types_at(step.outputs), symbols);
}

StepReport describe_step(const Step& step, Ints symbols) {
  StepReport report{step.origin, std::string(step.op.name()), "runtime", "reference"};
  report.declined = step.declined;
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
    const Work work = work_of(step, symbols);
    entry.flops = work.flops;
    entry.bytes = work.bytes;
  }
  std::vector<int64_t> offsets(plan.buffers.size()), ends(plan.buffers.size());
  for (const ArenaPlan& arena : plan.arenas) {
    report.arena_bytes = std::max(report.arena_bytes, arena.bind(symbols, offsets, ends));
    report.lower_bound_bytes = std::max(report.lower_bound_bytes, arena.lower_bound(symbols));
    for (const ArenaPlan::LiveRange& tenant : arena.ranges()) {
      report.buffers.push_back(
          {tenant.first_step, tenant.last_step, offsets[tenant.buffer], tenant.bytes.evaluate(symbols)});
    }
  }
  for (const auto& [device, arenas] : plan.device_arenas) {
    int64_t bytes = 0;
    for (const ArenaPlan& arena : arenas) bytes = std::max(bytes, arena.bind(symbols, offsets, ends));
    report.devices.push_back({device->name(), device->description(), bytes});
  }
  return report;
}

void Profiler::finish_step(const Step& step, Ints symbols) {
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start_;
  if (step.op.is(OpClass::kControl)) return;  // The steps inside it have been counted.
  const auto [position, is_new] = positions_.try_emplace(&step, totals_.size());
  if (is_new) totals_.push_back(describe_step(step, symbols));
  StepReport& total = totals_[position->second];
  total.ms += elapsed.count();
  const Work work = work_of(step, symbols);
  total.flops += work.flops;
  total.bytes += work.bytes;
}

void Profiler::finish_run() {
  for (size_t i = 0; i < totals_.size(); ++i) {
    StepReport& total = totals_[i];
    if (i == quickest_.size()) quickest_.push_back(total);
    if (total.ms > 0) quickest_[i].ms = std::min(quickest_[i].ms, total.ms);
    total.ms = 0;
  }
}

}  // namespace cameo

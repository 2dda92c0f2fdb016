#include "clients/cli/reports/plan_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "clients/cli/terminal/terminal.h"

namespace cameo::cli {
namespace {

// Says how near a step comes to the machine's limit on arithmetic or on memory bandwidth, whichever holds it back.
struct Efficiency {
  double share = 0;
  std::string_view limit;

  Efficiency(const StepReport& step, const MachineLimits& limits) {
    const double arithmetic_ms = 1e3 * step.flops / limits.flops_per_second;
    const double memory_ms = 1e3 * step.bytes / limits.bytes_per_second;
    if (step.ms > 0) share = std::max(arithmetic_ms, memory_ms) / step.ms;
    limit = arithmetic_ms > memory_ms ? "arithmetic" : "memory";
  }
};

// Holds the sum of the steps that share a kernel.
struct KernelTotal {
  StepReport sum;
  int steps = 0;
};

std::vector<KernelTotal> totals_by_kernel(const PlanReport& plan) {
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions;
  std::vector<KernelTotal> totals;
  for (const StepReport& step : plan.steps) {
    const auto [position, is_new] = positions.try_emplace({step.op, step.executor, step.kernel}, totals.size());
    if (is_new) totals.push_back({{.op = step.op, .executor = step.executor, .kernel = step.kernel}});
    auto& [sum, steps] = totals[position->second];
    sum.flops += step.flops;
    sum.bytes += step.bytes;
    sum.ms += step.ms;
    ++steps;
  }
  std::ranges::stable_sort(totals, std::greater(), [](const KernelTotal& total) { return total.sum.ms; });
  return totals;
}

std::string percent(double part, double whole) { return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0); }

// Returns a device's share of the arithmetic.
double share_of_flops(const PlanReport& plan, const DeviceReport& device) {
  double there = 0, all = 0;
  for (const StepReport& step : plan.steps) {
    all += step.flops;
    if (step.executor == device.name) there += step.flops;
  }
  return all > 0 ? there / all : 0;
}

void print_devices(const PlanReport& plan) {
  for (const DeviceReport& device : plan.devices) {
    print_line(fmt::format("{} ({}) does {} of the arithmetic, in an arena of {}", device.name, device.description,
                           percent(share_of_flops(plan, device), 1), describe_bytes(device.arena_bytes)));
  }
  if (std::ranges::all_of(plan.steps, [](const StepReport& step) { return step.declined.empty(); })) return;
  Table table({">step", "op", "declined by"});
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (!plan.steps[i].declined.empty()) table.add({std::to_string(i), plan.steps[i].op, plan.steps[i].declined});
  }
  print_line();
  table.print();
}

void print_memory_and_near_misses(const PlanReport& plan) {
  print_line(fmt::format("\n{} steps in an arena of {}; the lower bound is {}", plan.steps.size(),
                         describe_bytes(plan.arena_bytes), describe_bytes(plan.lower_bound_bytes)));
  print_devices(plan);
  if (!plan.near_misses.empty()) print_line("\nFusions that nearly matched:");
  for (const std::string& near_miss : plan.near_misses) print_line("  " + near_miss);
}

}  // namespace

void print_plan(const PlanReport& plan) {
  Table table({">step", "op", "executor", "kernel", "output", "node"});
  for (int number = 0; const StepReport& step : plan.steps) {
    table.add({std::to_string(number++), step.op, step.executor, step.kernel, step.output, step.node});
  }
  table.print();
  print_memory_and_near_misses(plan);
}

void print_profile(const PlanReport& plan, const MachineLimits& limits) {
  double total_ms = 0;
  double reference_ms = 0;
  for (const StepReport& step : plan.steps) {
    total_ms += step.ms;
    if (step.executor == "reference") reference_ms += step.ms;
  }
  const auto row = [&](int number, const StepReport& step) -> std::vector<std::string> {
    const Efficiency efficiency(step, limits);
    return {std::to_string(number),
            fmt::format("{:.4f}", step.ms),
            percent(step.ms, total_ms),
            fmt::format("{:.0f}%", 100 * efficiency.share),
            std::string(efficiency.limit),
            step.op,
            step.executor,
            step.kernel,
            step.output,
            step.node};
  };

  Table steps({">step", ">ms", ">time", ">at", "of limit", "op", "executor", "kernel", "output", "node"});
  for (int number = 0; const StepReport& step : plan.steps) steps.add(row(number++, step));
  steps.print();
  print_memory_and_near_misses(plan);

  print_line();
  Table kernels({">steps", ">ms", ">time", ">at", "of limit", "op", "executor", "kernel", "", ""});
  for (const KernelTotal& total : totals_by_kernel(plan)) kernels.add(row(total.steps, total.sum));
  kernels.print();
  print_line(fmt::format(
      "\n{} of the time is in reference kernels. Limits: {:.0f} GFLOP/s with {}, {:.0f} GB/s from memory",
      percent(reference_ms, total_ms), limits.flops_per_second / 1e9, limits.simd, limits.bytes_per_second / 1e9));
}

std::string trace_of(const PlanReport& plan, const MachineLimits& limits) {
  constexpr double kGap = 0.002;  // Without this gap, rounding to nanoseconds could make neighbouring events overlap.
  JsonBuilder json;
  double microseconds = 0;
  json.objects(plan.steps, [&](const StepReport& step) {
    const Efficiency efficiency(step, limits);
    json.key("name").value(step.kernel);
    json.key("cat").value(step.executor);
    json.key("ph").value("X");  // "X" marks an event with a duration.
    json.key("pid").value(1);
    json.key("tid").value(1);
    json.key("ts").value(microseconds);
    json.key("dur").value(1e3 * step.ms);
    microseconds += 1e3 * step.ms + kGap;
    json.key("args").object([&] {
      json.key("node").value(step.node);
      json.key("output").value(step.output);
      json.key("limit").value(efficiency.limit);
      json.key("share_of_limit").value(efficiency.share);
    });
  });
  return json.text();
}

void write_plan(JsonBuilder& json, const PlanReport& plan, const MachineLimits* limits) {
  json.key("steps").objects(plan.steps, [&](const StepReport& step) {
    json.key("node").value(step.node);
    json.key("op").value(step.op);
    json.key("executor").value(step.executor);
    json.key("kernel").value(step.kernel);
    json.key("output").value(step.output);
    json.key("flops").value(step.flops);
    json.key("bytes").value(step.bytes);
    if (!step.declined.empty()) json.key("declined").value(step.declined);
    if (!limits) return;
    const Efficiency efficiency(step, *limits);
    json.key("ms").value(step.ms);
    json.key("limit").value(efficiency.limit);
    json.key("share_of_limit").value(efficiency.share);
  });
  json.key("arena_bytes").value(plan.arena_bytes);
  json.key("lower_bound_bytes").value(plan.lower_bound_bytes);
  json.key("devices").objects(plan.devices, [&](const DeviceReport& device) {
    json.key("name").value(device.name);
    json.key("description").value(device.description);
    json.key("arena_bytes").value(device.arena_bytes);
    json.key("share_of_flops").value(share_of_flops(plan, device));
  });
  json.key("near_misses").array([&] {
    for (const std::string& near_miss : plan.near_misses) json.value(near_miss);
  });
  if (!limits) return;
  json.key("limits").object([&] {
    json.key("simd").value(limits->simd);
    json.key("flops_per_second").value(limits->flops_per_second);
    json.key("bytes_per_second").value(limits->bytes_per_second);
  });
}

}  // namespace cameo::cli

#include <algorithm>
#include <chrono>
#include <optional>

#include "cameo/engine.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/inputs/inputs.h"
#include "clients/cli/reports/latencies.h"
#include "clients/cli/reports/plan_report.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"

namespace cameo::cli {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// The peak from getrusage is not used, because it includes that of the process that started this one.
int64_t peak_resident_bytes() {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = within("/proc/self/status", [] { return read_file("/proc/self/status"); });
  const size_t field = status.find(kField);
  return field == std::string::npos ? 0 : 1024 * std::stoll(status.substr(field + kField.size()));
}

MachineLimits limits_of(int threads) {
  MachineLimits limits = measure_machine();
  limits.flops_per_second *= threads;
  limits.bytes_per_second *= threads;
  return limits;
}

}  // namespace

void bench(const BenchOptions& options) {
  refuse_overwriting_input(options.trace, options.load.path, options.inputs);
  Engine engine(options.load.threads);
  const Clock::time_point start = Clock::now();
  const Model model = load_model(engine, options.load);
  const double load_ms = ms_since(start);

  const std::vector<NamedTensor> inputs = gather_inputs(model.info(), options.load.path, options.inputs);
  const Latencies latencies = within(describe_run(options.load.path, options.inputs),
                                     [&] { return Latencies([&] { model.run(inputs); }, options.seconds); });
  const int64_t peak_bytes = peak_resident_bytes();

  std::optional<PlanReport> profile;
  MachineLimits limits;
  if (options.profile) {
    profile = model.profile(inputs, static_cast<int>(std::min<int64_t>(latencies.runs(), 1000)));
    limits = limits_of(engine.threads());
    if (!options.trace.empty()) within(options.trace, [&] { write_file(options.trace, trace_of(*profile, limits)); });
  }

  if (options.json) {
    JsonBuilder json;
    json.object([&] {
      json.key("load_ms").value(load_ms);
      json.key("threads").value(engine.threads());
      latencies.write(json);
      json.key("peak_rss_bytes").value(peak_bytes);
      if (profile) write_plan(json, *profile, &limits);
    });
    return fmt::print("{}", json.text());
  }

  if (profile) {
    print_profile(*profile, limits);
    print_line();
  }
  print_line(fmt::format("load         {:.1f} ms", load_ms));
  print_line(fmt::format("runs         {} on {} thread{}", latencies.runs(), engine.threads(),
                         engine.threads() == 1 ? "" : "s"));
  print_line("latency      " + latencies.text());
  print_line("peak memory  " + describe_bytes(peak_bytes));
}

}  // namespace cameo::cli

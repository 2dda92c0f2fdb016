#include "clients/cli/reports/latencies.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>

#include "clients/cli/terminal/progress.h"

namespace cameo::cli {

Latencies::Latencies(const std::function<void()>& run, double seconds, int callers) {
  constexpr double kWarmUpShare = 0.1;
  const Progress progress(fmt::format("Timing for {:g} s", seconds));
  measure(run, kWarmUpShare * seconds, callers);
  measure(run, seconds, callers);
}

void Latencies::measure(const std::function<void()>& run, double seconds, int callers) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const Clock::time_point begin = Clock::now();
  const auto repeat = [&] {
    std::vector<double> ms;
    do {
      const Clock::time_point start = Clock::now();
      run();
      ms.push_back(1e3 * since(start));
    } while (since(begin) < seconds);
    return ms;
  };

  std::vector<std::future<std::vector<double>>> others(callers - 1);
  for (auto& other : others) other = std::async(std::launch::async, repeat);
  sorted_ms_ = repeat();
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(sorted_ms_));
  seconds_ = since(begin);
  std::ranges::sort(sorted_ms_);
}

double Latencies::percentile(int percent) const { return sorted_ms_[std::lround((runs() - 1) * percent / 100.0)]; }

std::string Latencies::text() const {
  return fmt::format("min {:.4g} ms, median {:.4g} ms, p90 {:.4g} ms, p99 {:.4g} ms", percentile(0), percentile(50),
                     percentile(90), percentile(99));
}

void Latencies::write(JsonBuilder& json) const {
  json.key("runs").value(runs());
  json.key("latency_ms").object([&] {
    json.key("min").value(percentile(0));
    for (const int percent : {50, 90, 99}) json.key(fmt::format("p{}", percent)).value(percentile(percent));
  });
}

}  // namespace cameo::cli

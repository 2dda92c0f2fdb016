#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clients/formats/json_builder.h"

namespace cameo::cli {

// Times a function over and over, and reports the percentiles of its latency.
class Latencies {
 public:
  // Warms up, then has `callers` threads repeat `run` for `seconds`, each at least once. Throws whatever `run` throws.
  Latencies(const std::function<void()>& run, double seconds, int callers = 1);

  int64_t runs() const { return std::ssize(sorted_ms_); }
  double rate() const { return runs() / seconds_; }

  std::string text() const;

  // Adds the results as members of the JSON object that is open.
  void write(JsonBuilder& json) const;

 private:
  void measure(const std::function<void()>& run, double seconds, int callers);
  double percentile(int percent) const;

  std::vector<double> sorted_ms_;
  double seconds_ = 0;
};

}  // namespace cameo::cli

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clients/formats/json_builder.h"

namespace cameo::cli {

class Latencies {
 public:
  // Warms up, then has each caller repeat `run` for `seconds`, and once at least. Throws what it throws.
  Latencies(const std::function<void()>& run, double seconds, int callers = 1);

  int64_t runs() const { return std::ssize(sorted_ms_); }
  double rate() const { return runs() / seconds_; }

  std::string text() const;

  // Adds members to the open object.
  void write(JsonBuilder& json) const;

 private:
  void measure(const std::function<void()>& run, double seconds, int callers);
  double percentile(int percent) const;

  std::vector<double> sorted_ms_;
  double seconds_ = 0;
};

}  // namespace cameo::cli

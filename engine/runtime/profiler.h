#pragma once

#include <chrono>
#include <unordered_map>

#include "cameo/report.h"
#include "engine/plan/plan.h"

namespace cameo {

// Sizes that are bound only while running are reported as 0.
PlanReport report_plan(const Plan& plan, Ints symbols);

// Adds up the time and work of each step that runs, within control flow too.
class Profiler {
 public:
  void start_step() { start_ = std::chrono::steady_clock::now(); }
  void finish_step(const Step& step, Ints symbols);

  // In the order in which they first ran, as means for each run.
  std::vector<StepReport> steps(int runs) const;

 private:
  std::chrono::steady_clock::time_point start_;
  std::vector<StepReport> totals_;
  std::unordered_map<const Step*, size_t> positions_;
};

}  // namespace cameo

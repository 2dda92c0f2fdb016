#pragma once

#include <chrono>
#include <unordered_map>

#include "cameo/report.h"
#include "engine/compiler/plan/plan.h"

namespace cameo {

// Describes a plan's steps and memory. Sizes that become known only while it runs are reported as 0.
PlanReport report_plan(const Plan& plan, Ints symbols);

// Adds up the time and work of each step that runs, within control flow too.
class Profiler {
 public:
  void start_step() { start_ = std::chrono::steady_clock::now(); }
  void finish_step(const Step& step, Ints symbols);

  void finish_run();

  // Returns the steps in the order in which they first ran. Each has its shortest time, since other work on the machine
  // only ever adds time.
  const std::vector<StepReport>& steps() const { return quickest_; }

 private:
  std::chrono::steady_clock::time_point start_;
  std::vector<StepReport> totals_;  // These cover only the current run.
  std::vector<StepReport> quickest_;
  std::unordered_map<const Step*, size_t> positions_;
};

}  // namespace cameo

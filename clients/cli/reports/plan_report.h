#pragma once

#include "cameo/report.h"
#include "clients/formats/json_builder.h"

namespace cameo::cli {

void print_plan(const PlanReport& plan);

// A plan whose steps were timed, and what the threads that ran it can do at best.
void print_profile(const PlanReport& plan, const MachineLimits& limits);

// A profile in the Trace Event Format, which Perfetto opens. The steps lie end to end.
std::string trace_of(const PlanReport& plan, const MachineLimits& limits);

// Adds members to the open object. With `limits`, the plan is a profile.
void write_plan(JsonBuilder& json, const PlanReport& plan, const MachineLimits* limits = nullptr);

}  // namespace cameo::cli

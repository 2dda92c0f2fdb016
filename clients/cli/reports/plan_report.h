#pragma once

#include "cameo/report.h"
#include "clients/formats/json_builder.h"

namespace cameo::cli {

void print_plan(const PlanReport& plan);

// Prints a plan whose steps were timed. `limits` is the best that the threads which ran it can do.
void print_profile(const PlanReport& plan, const MachineLimits& limits);

// Returns a profile in the Trace Event Format, which Perfetto opens. The steps lie end to end.
std::string trace_of(const PlanReport& plan, const MachineLimits& limits);

// Adds the plan as members of the JSON object that is open. With `limits`, it adds the steps' times too.
void write_plan(JsonBuilder& json, const PlanReport& plan, const MachineLimits* limits = nullptr);

}  // namespace cameo::cli

#pragma once

#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// Holds one request's arguments and results for a step of control flow.
struct ControlCall {
  RequestStop stop;
  Ints symbols;  // These belong to the plan that the step is in.
  Tensors arguments;
  Tensors results;
  std::exception_ptr error;
};

// Returns the subgraphs of a control flow op, and none for any other op.
std::vector<std::shared_ptr<const Subgraph>> subgraphs_of(const Op& op);

// Runs a control flow op for all the calls. `inner_plans` has a plan cache for each of subgraphs_of(op). An If splits
// the calls between its branches, and a Loop drops those that have finished. The rest stay in lock step.
void run_control_flow(const Op& op, const std::vector<const PlanCache*>& inner_plans, std::span<ControlCall> calls,
                      RunContext& context);

}  // namespace cameo

#pragma once

#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// One request's part in a step of control flow.
struct ControlCall {
  RequestStop stop;
  Ints symbols;  // of the plan that the step is in
  Tensors arguments;
  Tensors results;
  std::exception_ptr error;
};

// None, unless the op is control flow.
std::vector<std::shared_ptr<const Subgraph>> subgraphs_of(const Op& op);

// `inner_plans` are those of subgraphs_of(op). An If splits the calls between its branches, and a Loop drops those that
// have finished; the rest stay in lock step.
void run_control_flow(const Op& op, const std::vector<const PlanCache*>& inner_plans, std::span<ControlCall> calls,
                      RunContext& context);

}  // namespace cameo

#pragma once

#include "engine/runtime/program.h"

namespace cameo {

// One request's part in a step of control flow.
struct ControlCall {
  const Request* request = nullptr;
  Ints symbols;  // of the plan that the step is in
  Tensors arguments;
  Tensors results;
  std::exception_ptr error;
};

// None, unless the op is control flow.
std::vector<std::shared_ptr<const Subgraph>> subgraphs_of(const Op& op);

// `programs` are those of subgraphs_of(op). An If splits the calls between its branches, and a Loop drops those that
// have finished; the rest stay in lock step.
void run_control_flow(const Op& op, const std::vector<const Program*>& programs, std::span<ControlCall> calls,
                      RunContext& context);

}  // namespace cameo

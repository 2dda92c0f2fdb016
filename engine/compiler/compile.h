#pragma once

#include "cameo/model_options.h"
#include "engine/compiler/plan/plan.h"
#include "engine/graph/control.h"

namespace cameo {

struct CompileOptions {
  Target target;
  bool optimize = true;
  Precision precision = Precision::kF32;
};

struct CompiledGraph {
  Plan plan;
  // Lists the fusions that nearly matched, each with the reason why it did not.
  std::vector<std::string> near_misses;
  // Keeping these constants alive lets later plans of the model share their packed forms.
  std::vector<ConstantPtr> constants;
};

// Builds the subgraph, rewrites it, divides it among the executors and plans its memory. The bodies of its control flow
// are left for the caller to compile. `known` has a tensor for each pinned parameter.
CompiledGraph compile(const Subgraph& source, const Tensors& known, const CompileOptions& options);

}  // namespace cameo

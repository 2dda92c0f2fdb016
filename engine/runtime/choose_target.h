#pragma once

#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// The executors that the options name. A device is checked against the reference the first time. Throws for one that
// does not exist, does not open, or fails that check: none is ever left out.
Target choose_target(ThreadPool& pool, const ModelOptions& options, int threads,
                     std::vector<std::pair<int, int>> state);

}  // namespace cameo

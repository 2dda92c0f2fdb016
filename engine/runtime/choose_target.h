#pragma once

#include "engine/runtime/execution/plan_cache.h"

namespace cameo {

// Returns a target with the executors that the options name. Each device is checked against the reference executor when
// it is first used. Throws if a device does not exist, does not open or fails that check, so none is ever left out
// silently.
Target choose_target(ThreadPool& pool, const ModelOptions& options, int threads,
                     std::vector<std::pair<int, int>> state);

}  // namespace cameo

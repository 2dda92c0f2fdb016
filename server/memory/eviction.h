#pragma once

#include <functional>

#include "cameo/error.h"

namespace cameo::server {

// Sets the function that frees memory by evicting one idle model. That function returns whether it found one. Passing
// null unsets it.
void set_evictor(std::function<bool()> evictor);

// Returns false if nothing can be evicted, as is always so without --load-on-demand.
bool evict_idle_model();

// Runs `action`. While it fails for lack of memory and a model can be evicted, runs it again.
template <typename Action>
auto with_eviction(const Action& action) {
  while (true) {
    try {
      return action();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted || !evict_idle_model()) throw;
    }
  }
}

}  // namespace cameo::server

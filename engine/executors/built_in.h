#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// Returns the built-in executor of this name, followed by those that run what it declines. The last one takes every
// primitive. Throws for an unknown name.
Executors executors_for(const std::string& device);

}  // namespace cameo

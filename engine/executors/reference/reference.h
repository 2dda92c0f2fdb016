#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// This executor runs each primitive's reference kernel on one thread. It is slow but obviously right, so the other
// executors are tested against it.
const Executor& reference_executor();

}  // namespace cameo

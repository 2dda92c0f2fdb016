#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// Runs each primitive's own reference kernel on one thread: slow, obviously right, and the oracle for the others.
const Executor& reference_executor();

}  // namespace cameo

#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// Vectorized kernels on all cores, for the best instruction set that the machine has.
const Executor& cpu_executor();

// The same, but it may round the operands of layers to bfloat16.
const Executor& bfloat16_cpu_executor();

}  // namespace cameo

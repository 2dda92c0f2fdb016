#pragma once

#include "engine/compiler/interface/executor.h"

namespace cameo {

// This executor runs vectorized kernels on all cores, with the best instruction set that the machine has.
const Executor& cpu_executor();

// This is the same executor, except that it may round the operands of layers and attention to bfloat16.
const Executor& bfloat16_cpu_executor();

}  // namespace cameo

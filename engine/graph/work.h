#pragma once

#include "ops/op.h"

namespace cameo {

// Work estimates the cost of running one op.
struct Work {
  // Each multiply-add of the textbook algorithm counts as two. Other ops count one for each element.
  int64_t flops = 0;
  int64_t bytes = 0;  // This counts both reads and writes.
};

Work work_of(const Op& op, const Types& inputs, const Types& outputs, Ints symbols);
int64_t bytes_of(const Type& type, Ints symbols);

// Returns typical values of the symbols, for choices that are made before any request. They are large enough that sizes
// which grow with the input outweigh those that do not, and divisible by the strides of most convolutional networks.
std::vector<int64_t> typical_values(const Symbols& symbols, int64_t input_size = 64);

}  // namespace cameo

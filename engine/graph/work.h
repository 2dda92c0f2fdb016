#pragma once

#include "ops/op.h"

namespace cameo {

struct Work {
  int64_t flops = 0;  // two for each multiply-add of the textbook algorithm; other ops count one for each element
  int64_t bytes = 0;  // read and written
};

Work work_of(const Op& op, const Types& inputs, const Types& outputs, Ints symbols);
int64_t bytes_of(const Type& type, Ints symbols);

// Values for the symbols, for choices that are made before any request. They are large enough that sizes which grow
// with the input outweigh those that do not, and divisible by the strides of most convolutional networks.
std::vector<int64_t> typical_values(const Symbols& symbols, int64_t input_size = 64);

}  // namespace cameo

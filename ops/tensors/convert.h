#pragma once

#include <cstdint>

#include "cameo/dtype.h"

namespace cameo {

struct CastRules {
  enum class Round : uint8_t { kUp, kDown, kNearest };

  // If this is set, a value that is out of range for an 8-bit float becomes the largest one, and not infinity or NaN.
  bool saturate = true;
  Round round = Round::kUp;  // This applies only to float8e8m0. The other floats round to nearest, with ties to even.

  bool operator==(const CastRules&) const = default;
};

// Returns the width of the type. That is 4 for int4, although a tensor gives each element a byte.
int bits_of(DType dtype);

// Converts `count` elements as ONNX's Cast does. Where ONNX leaves the result open, a float is truncated to a 64-bit
// integer, which saturates and takes NaN as 0, and that integer then wraps to the target type. Throws for a container,
// or for a string that is not a number.
void convert(DType from, const void* source, DType to, void* target, int64_t count, CastRules rules = {});

}  // namespace cameo

#pragma once

#include <cstdint>

#include "cameo/dtype.h"

namespace cameo {

struct CastRules {
  enum class Round : uint8_t { kUp, kDown, kNearest };

  bool saturate = true;      // for 8-bit floats: values out of range become the largest one, not infinity or NaN
  Round round = Round::kUp;  // for float8e8m0 alone; the other floats round to nearest, ties to even

  bool operator==(const CastRules&) const = default;
};

// 4 for int4, though a tensor gives it a byte.
int bits_of(DType dtype);

// Converts `count` elements as ONNX's Cast does. Where ONNX leaves it open, a float becomes an integer by truncating
// to 64 bits, saturated and with NaN as 0, and then wrapping. Throws for a container, or a string that is no number.
void convert(DType from, const void* source, DType to, void* target, int64_t count, CastRules rules = {});

}  // namespace cameo

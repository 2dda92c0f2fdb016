#pragma once

#include "ops/fail.h"
#include "ops/type.h"

namespace cameo {

// Kernels that read elements without converting them take only four types. Every other numeric type fits one of these
// without loss.
inline void expect_native(const Type& type) {
  const DType t = type.dtype;
  expect(t == DType::kFloat32 || t == DType::kFloat64 || t == DType::kInt64 || t == DType::kUint64,
         "expected numbers, not {}", name_of(t));
}

// Calls `f` with a zero of the type.
template <typename F>
void with_native_type(DType dtype, F f) {
  switch (dtype) {
    case DType::kFloat32: return f(float{});
    case DType::kFloat64: return f(double{});
    case DType::kUint64: return f(uint64_t{});
    default: return f(int64_t{});
  }
}

}  // namespace cameo

// The size arithmetic that all kernels share.
#pragma once

#include "ops/tensors/view.h"

namespace cameo::cpu {

inline constexpr int64_t kCacheLine = 64;

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Returns the number of rows in a call's first output, where a row runs along the last axis.
inline int64_t row_count(const Call& call) { return call.out[0].size(0, call.out[0].rank() - 1); }

// Returns the stride between neighbouring rows of a view with Strides::kRows.
inline int64_t row_pitch(const View& view) {
  for (int axis = view.rank() - 2; axis >= 0; --axis) {
    if (view.shape[axis] != 1) return view.strides[axis];
  }
  return view.rank() > 0 ? view.shape.back() : 1;
}

}  // namespace cameo::cpu

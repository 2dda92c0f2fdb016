#pragma once

#include "ops/expr.h"

// These functions sample a tensor between and beyond its entries, using only gathers and arithmetic.
namespace cameo::onnx {

enum class Interpolation { kNearest, kLinear, kCubic };

// Says what is read beyond the ends of an axis. The examples extend an axis that holds a b c to the left.
enum class Outside {
  kZeros,
  kEdge,       // a a | a b c
  kReflect,    // c b | a b c
  kSymmetric,  // b a | a b c
  kWrap,       // b c | a b c
};

// Maps `index`, which holds whole numbers of any type, to a position within the axis. kZeros is treated like kEdge.
Expr fold_inside(Expr index, const Dim& length, Outside outside);

// reach_of() returns how many entries an interpolation reads on each side. weight_at() returns the weight that it gives
// to an entry at this distance.
inline int reach_of(Interpolation mode) { return mode == Interpolation::kCubic ? 2 : 1; }
Expr weight_at(Expr distance, Interpolation mode, double cubic_a = -0.75);

// Samples `image`, [N, C, spatial...], at `coordinates`, which hold one tensor [N, places...] for each spatial axis,
// measured in pixels. The result is [N, places..., C].
Expr sample(Expr image, const Exprs& coordinates, Interpolation mode, Outside outside);

}  // namespace cameo::onnx

#pragma once

#include "ops/expr.h"

// Reading a tensor between and beyond its entries, in gathers and arithmetic.
namespace cameo::onnx {

enum class Interpolation { kNearest, kLinear, kCubic };

// What lies beyond an axis a b c.
enum class Outside {
  kZeros,
  kEdge,       // a a | a b c
  kReflect,    // c b | a b c
  kSymmetric,  // b a | a b c
  kWrap,       // b c | a b c
};

// The position within an axis that stands for `index`, which holds whole numbers of any type. kZeros gives the edge.
Expr fold_inside(Expr index, const Dim& length, Outside outside);

// How far an interpolation reaches to each side, and the weight that it gives to an entry at this distance.
inline int reach_of(Interpolation mode) { return mode == Interpolation::kCubic ? 2 : 1; }
Expr weight_at(Expr distance, Interpolation mode, double cubic_a = -0.75);

// Samples `image`, [N, C, spatial...], where `coordinates` say: one [N, places...] for each spatial axis, counted in
// entries. The result is [N, places..., C].
Expr sample(Expr image, const Exprs& coordinates, Interpolation mode, Outside outside);

}  // namespace cameo::onnx

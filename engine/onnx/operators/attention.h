#pragma once

#include "ops/expr.h"

namespace cameo::onnx {

// From [B, S, heads * D] to [B, heads, S, D].
Expr split_heads(Expr x, const Dim& heads);

// Turns pairs of the first 2 * N entries of the last axis by angles with these cosines and sines, [..., N]. A pair is
// two neighbours if `interleaved`, and otherwise lies N apart.
Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace cameo::onnx

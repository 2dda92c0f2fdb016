#pragma once

#include "engine/onnx/operation.h"

namespace cameo::onnx {

// The attribute "scale", or its default.
double scale_of(const Operation& node, const Dim& head_size);

Expr with_rank_4(Expr mask);

// Each head of `x` once for every head of `q` that it serves.
Expr for_each_head(Expr x, Expr q);

// From [B, S, heads * D] to [B, heads, S, D].
Expr split_heads(Expr x, const Dim& heads);

// Turns pairs of the first 2 * N entries of the last axis by angles with these cosines and sines, [..., N]. A pair is
// two neighbours if `interleaved`, and otherwise lies N apart.
Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace cameo::onnx

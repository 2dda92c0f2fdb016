#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// The attribute "scale", or its default.
double scale_of(const Operation& node, const Dim& head_size);

// Refuses attributes that change the meaning in ways that are not lowered.
void refuse_flags(const Operation& node, std::initializer_list<std::string_view> flags);

// A term for the scores of `q` and this many keys, which may broadcast over the batch and the heads only.
Expr score_bias(Expr bias, Expr q, const Dim& keys);

// What the Attention op computes on the way, for those who need that or a cap on the scores. It skips unused keys, and
// gives zeros for a query that sees none.
struct AttentionStages {
  Expr raw;
  Expr capped;
  Expr masked;
  Expr weights;
  Expr result;
};
AttentionStages attend_in_stages(const Exprs& in, double scale, double cap);

// From [B, S, heads * D] to [B, heads, S, D].
Expr split_heads(Expr x, const Dim& heads);

// Turns pairs of the first 2 * N entries of the last axis by angles with these cosines and sines, [..., N]. A pair is
// two neighbours if `interleaved`, and otherwise lies N apart.
Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace cameo::onnx

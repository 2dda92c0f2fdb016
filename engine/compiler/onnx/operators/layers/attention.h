#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Returns the attribute "scale", or by default 1 / sqrt(head_size).
double scale_of(const Operation& node, const Dim& head_size);

// Throws if any of these attributes is not 0, because the lowering does not implement what they ask for.
void refuse_flags(const Operation& node, std::initializer_list<std::string_view> flags);

// Checks and returns a bias for the scores of `q` against this many keys. The bias may broadcast only over the batch
// and the heads.
Expr score_bias(Expr bias, Expr q, const Dim& keys);

// These are the intermediate results of attention, for operators that return one of them or apply a softcap to the
// scores. attend_in_stages() skips unused keys, and gives zeros for a query that sees no key.
struct AttentionStages {
  Expr raw;
  Expr capped;
  Expr masked;
  Expr weights;
  Expr result;
};
AttentionStages attend_in_stages(const Exprs& in, double scale, double cap);

// Rearranges x from [B, S, heads * D] to [B, heads, S, D].
Expr split_heads(Expr x, const Dim& heads);

// Applies a rotary embedding: it rotates pairs among the first 2 * N entries of the last axis by angles with these
// cosines and sines, [..., N]. The two entries of a pair are neighbours if `interleaved`, and otherwise lie N apart.
Expr rotate(Expr x, Expr cos, Expr sin, bool interleaved);

}  // namespace cameo::onnx

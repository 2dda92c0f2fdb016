#pragma once

#include "ops/expr.h"

namespace cameo {

// What becomes of a row of scores whose softmax is not defined.
enum class BadRow {
  kKeepNan,     // a plain Softmax
  kZeroMasked,  // zeros if every score is -inf: ONNX's Attention
  kZeroNan,     // zeros for any NaN: Softmax, IsNaN, Where
};

// A key is unused if the mask is -inf for it in all the queries that share its head, as in the spare part of a cache.
enum class UnusedKeys {
  kRead,     // as the formula says, so NaN or infinity in such a key or its value spreads
  kSkipped,  // the key and its value count as zeros
};

// softmax(scale * q k^T + mask) v.
//
// q is [B, H, S, D], k [B, G, T, D] and v [B, G, T, E], where each of the G heads serves H / G neighbouring heads of q.
// The mask is optional, has rank 4, and broadcasts to [B, H, S, T]. The result is [B, S, H, E], as models want it next.
struct Attention {
  static constexpr OpInfo kInfo{"Attention", OpClass::kContraction};
  double scale;
  BadRow bad_row = BadRow::kKeepNan;
  UnusedKeys unused_keys = UnusedKeys::kRead;

  auto attributes() const { return std::tie(scale, bad_row, unused_keys); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// Keys or values, with zeros in place of the unused ones.
Expr clear_unused(Expr x, Expr mask);

}  // namespace cameo

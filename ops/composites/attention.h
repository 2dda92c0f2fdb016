#pragma once

#include "ops/expr.h"

namespace cameo {

// Says what becomes of a row of scores whose softmax is not defined.
enum class BadRow {
  kKeepNan,     // The row stays NaN, as in a plain Softmax.
  kZeroMasked,  // The row is zeros if every score is -inf, as in ONNX's Attention.
  kZeroNan,     // Every NaN becomes zero, as in the pattern Softmax, IsNaN, Where.
};

// A key is unused if the mask is -inf for it in all the queries that share its head, as in the spare part of a KV
// cache.
enum class UnusedKeys {
  kRead,     // The formula applies, so NaN or infinity in such a key or its value spreads.
  kSkipped,  // The key and its value count as zeros.
};

// Computes softmax(scale * q k^T + mask) v.
//
// q is [B, H, S, D], k [B, G, T, D] and v [B, G, T, E], where each of the G heads serves H / G neighbouring heads of q.
// The mask is optional, has rank 4, and broadcasts to [B, H, S, T]. The result is [B, S, H, E], which is the layout
// that models need next.
struct Attention {
  static constexpr OpInfo kInfo{"Attention", OpClass::kContraction};
  double scale;
  BadRow bad_row = BadRow::kKeepNan;
  UnusedKeys unused_keys = UnusedKeys::kRead;

  auto attributes() const { return std::tie(scale, bad_row, unused_keys); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// Returns the keys or values `x` with zeros in place of the unused ones.
Expr clear_unused(Expr x, Expr mask);

}  // namespace cameo

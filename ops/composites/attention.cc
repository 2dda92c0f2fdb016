#include "ops/composites/attention.h"

#include <algorithm>
#include <limits>

#include "ops/composites/normalize.h"
#include "ops/fail.h"

namespace cameo {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Repeats each of the G heads of keys or values, to turn [B, G, T, D] into [B, H, T, D].
Expr repeat_heads(Expr x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  const Shape grouped{x.dim(0), x.dim(1), floor_div(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(broadcast(unsqueeze(x, 2), grouped), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

}  // namespace

Types Attention::infer(const Types& in, Symbols& symbols) const {
  const auto fits = [&](const Type& type) { return type.rank() == 4 && type.dtype == in[0].dtype; };
  expect(is_float(in[0].dtype) && std::all_of(in.begin(), in.end(), fits),
         "attention takes floats of one type and rank 4");
  const Shape &q = in[0].shape, &k = in[1].shape, &v = in[2].shape;
  for (const Dim& agree : {is_equal(q[0], k[0]), is_equal(q[0], v[0]), is_equal(k[1], v[1]), is_equal(k[2], v[2]),
                           is_equal(q[3], k[3]), is_equal(floor_mod(q[1], k[1]), 0)}) {
    symbols.require(agree, "the queries {}, keys {} and values {} do not fit together", {q, k, v});
  }
  const Shape scores{q[0], q[1], q[2], k[2]};
  for (int axis = 0; in.size() > 3 && axis < 4; ++axis) {
    const Dim& size = in[3].shape[axis];
    symbols.require(max(is_equal(size, 1), is_equal(size, scores[axis])), "the mask {} does not fit the scores {}",
                    {in[3].shape, scores});
  }
  return {{in[0].dtype, {q[0], q[2], q[1], v[3]}}};
}

Exprs Attention::expand(const Exprs& in) const {
  if (unused_keys == UnusedKeys::kSkipped && in.size() > 3) {
    return {emit(Attention{scale, bad_row}, {in[0], clear_unused(in[1], in[3]), clear_unused(in[2], in[3]), in[3]})};
  }
  const Expr q = widened(in[0]);
  const Expr k = repeat_heads(widened(in[1]), q.dim(1)), v = repeat_heads(widened(in[2]), q.dim(1));
  Expr scores = matmul(q, swap_axes(k, 2, 3)) * scale;
  if (in.size() > 3) scores = scores + widened(in[3]);
  Expr weights = emit(Softmax{3}, {scores});
  if (bad_row == BadRow::kZeroNan) weights = select(is_nan(weights), 0, weights);
  if (bad_row == BadRow::kZeroMasked) {
    weights = select(equal(reduce(ReduceFn::kMax, scores, {3}), kHidden), 0, weights);
  }
  return {cast(swap_axes(matmul(weights, v), 1, 2), in[0].dtype())};
}

Expr clear_unused(Expr x, Expr mask) {
  const Dim &batch = mask.dim(0), &heads = mask.dim(1), &keys = mask.dim(3);
  const Dim groups = min(heads, x.dim(1));  // This is 1 if all heads have the same mask.
  const Expr by_group = reshape(widened(mask), {batch, groups, floor_div(heads, groups) * mask.dim(2), keys});
  return select(equal(reshape(reduce(ReduceFn::kMax, by_group, {2}), {batch, groups, keys, 1}), kHidden), 0, x);
}

}  // namespace cameo

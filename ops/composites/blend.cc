#include "ops/composites/blend.h"

#include "ops/fail.h"

namespace cameo {

Types Blend::infer(const Types& in, Symbols& symbols) const {
  const Type &x = in[0], &places = in[1], &weights = in[2];
  expect(is_float(x.dtype) && weights.dtype == x.dtype && places.dtype == DType::kInt64 && places.rank() == 2 &&
             weights.rank() == 2,
         "cannot blend {} at {} by {}", to_string(x), to_string(places), to_string(weights));
  symbols.require(is_equal(places.shape[0], weights.shape[0]) * is_equal(places.shape[1], weights.shape[1]),
                  "the places {} do not fit their weights {}", {places.shape, weights.shape});
  Shape shape = x.shape;
  shape[axis] = places.shape[1];
  return {{x.dtype, shape}};
}

Exprs Blend::expand(const Exprs& in) const {
  Shape along = in[1].shape();
  along.resize(in[0].rank() + 1 - axis, 1);
  const Expr weights = reshape(in[2], along),
             terms = select(equal(weights, 0), 0, gather(in[0], in[1], axis) * weights);
  return {squeeze(reduce(ReduceFn::kSum, terms, {axis}), axis)};
}

}  // namespace cameo

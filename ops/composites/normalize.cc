#include "ops/composites/normalize.h"

#include "ops/fail.h"

namespace cameo {

Types Softmax::infer(const Types& in, Symbols&) const {
  expect(is_float(in[0].dtype) && axis >= 0 && axis < in[0].rank(), "cannot take a softmax over axis {} of {}", axis,
         to_string(in[0]));
  return {in[0]};
}

Exprs Softmax::expand(const Exprs& in) const {
  const Expr x = widened(in[0]);
  const Expr weights = exp(x - reduce(ReduceFn::kMax, x, {axis}));
  return {cast(weights / reduce(ReduceFn::kSum, weights, {axis}), in[0].dtype())};
}

Types Norm::infer(const Types& in, Symbols& symbols) const {
  expect(is_float(in[0].dtype) && in[0].rank() > 0, "cannot normalize {}", to_string(in[0]));
  for (const Type& parameter : std::span(in).subspan(1)) {
    expect(parameter.dtype == in[0].dtype && parameter.rank() == 1, "{} cannot be the scale or bias for {}",
           to_string(parameter), to_string(in[0]));
    symbols.require(is_equal(parameter.shape[0], in[0].shape.back()), "a scale or bias of {} does not fit {}",
                    {parameter.shape, in[0].shape});
  }
  return {in[0]};
}

Exprs Norm::expand(const Exprs& in) const {
  Expr x = widened(in[0]);
  if (centered) x = x - reduce(ReduceFn::kMean, x, {-1});
  const Expr normalized = x / sqrt(reduce(ReduceFn::kMean, x * x, {-1}) + epsilon);
  return {cast(normalized, in[0].dtype()) * in[1] + in[2]};
}

}  // namespace cameo

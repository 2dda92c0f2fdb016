#include "ops/special/distances.h"

#include "ops/fail.h"
#include "ops/primitives/numbers.h"

namespace cameo {

Types SquaredDistances::infer(const Types& in, Symbols& symbols) const {
  const Type &x = in[0], &points = in[1];
  expect(is_float(x.dtype) && points.dtype == x.dtype && x.rank() == 2 && points.rank() == 2,
         "cannot measure from {} to {}", to_string(x), to_string(points));
  symbols.require(is_equal(x.shape[1], points.shape[0]), "the input {} must have rows of {} features",
                  {x.shape, {points.shape[0]}});
  return {{x.dtype, {x.shape[0], points.shape[1]}}};
}

void SquaredDistances::evaluate(const Call& call) const {
  const View &x = call.in[0], &points = call.in[1];
  const int64_t features = x.shape[1], count = points.shape[1];
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    for (int64_t point = 0; point < count; ++point) {
      double sum = 0;
      for (int64_t i = 0; i < features; ++i) {
        const double difference = load<double>(x, row * features + i) - load<double>(points, i * count + point);
        sum += difference * difference;
      }
      store(call.out[0], row * count + point, sum);
    }
  }
}

}  // namespace cameo

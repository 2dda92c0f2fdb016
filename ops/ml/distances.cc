#include "ops/ml/distances.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {
namespace {

template <typename T>
void measure(const Call& call) {
  const int64_t features = call.in[0].shape[1], count = call.in[1].shape[1];
  for (int64_t row = 0; row < call.in[0].shape[0]; ++row) {
    const T *x = call.in[0].as<T>() + row * features, *points = call.in[1].as<T>();
    T* const sums = call.out[0].as<T>() + row * count;
    std::fill_n(sums, count, 0);
    for (int64_t i = 0; i < features; ++i, points += count) {
      checkpoint(count);
      for (int64_t point = 0; point < count; ++point) sums[point] += (x[i] - points[point]) * (x[i] - points[point]);
    }
  }
}

}  // namespace

Types SquaredDistances::infer(const Types& in, Symbols& symbols) const {
  const Type &x = in[0], &points = in[1];
  expect((x.dtype == DType::kFloat32 || x.dtype == DType::kFloat64) && points.dtype == x.dtype && x.rank() == 2 &&
             points.rank() == 2,
         "cannot measure the distances from {} to {}", to_string(x), to_string(points));
  symbols.require(is_equal(x.shape[1], points.shape[0]), "the input {} must have rows of {} features",
                  {x.shape, {points.shape[0]}});
  return {{x.dtype, {x.shape[0], points.shape[1]}}};
}

void SquaredDistances::evaluate(const Call& call) const {
  call.in[0].dtype == DType::kFloat64 ? measure<double>(call) : measure<float>(call);
}

}  // namespace cameo

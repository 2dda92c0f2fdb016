#include "ops/primitives/determinant.h"

#include <algorithm>
#include <cmath>

#include "ops/fail.h"

namespace cameo {
namespace {

// Returns the determinant by Gaussian elimination with partial pivoting, which overwrites `a`.
double eliminate(double* a, int64_t n) {
  double determinant = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (!(std::abs(a[i * n + k]) <= std::abs(a[pivot * n + k]))) pivot = i;
    }
    if (pivot != k) {
      std::swap_ranges(a + k * n, a + (k + 1) * n, a + pivot * n);
      determinant = -determinant;
    }
    if (a[k * n + k] == 0) return 0;
    determinant *= a[k * n + k];
    for (int64_t i = k + 1; i < n; ++i) {
      const double factor = a[i * n + k] / a[k * n + k];
      checkpoint(n - k);
      for (int64_t j = k + 1; j < n; ++j) a[i * n + j] -= factor * a[k * n + j];
    }
  }
  return determinant;
}

}  // namespace

Types Determinant::infer(const Types& in, Symbols& symbols) const {
  const Shape& shape = in[0].shape;
  expect(in[0].dtype == DType::kFloat64 && shape.size() >= 2, "expected float64 matrices, not {}", to_string(in[0]));
  symbols.require(is_equal(shape.back(), shape[shape.size() - 2]), "the matrices of {} are not square", {shape});
  return {{DType::kFloat64, Shape(shape.begin(), shape.end() - 2)}};
}

void Determinant::evaluate(const Call& call) const {
  const int64_t n = call.in[0].shape.back();
  Tensor work(DType::kFloat64, {n, n});
  for (int64_t i = 0; i < call.out[0].size(); ++i) {
    std::copy_n(call.in[0].as<double>() + i * n * n, n * n, work.values<double>().data());
    call.out[0].as<double>()[i] = eliminate(work.values<double>().data(), n);
  }
}

}  // namespace cameo

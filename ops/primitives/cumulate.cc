#include "ops/primitives/cumulate.h"

#include <algorithm>

#include "ops/primitives/native.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

double log_add_exp(double a, double b) {
  const double larger = greater_or_nan(a, b);
  return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
}

template <typename T, T (*kCombine)(T, T)>
void run(const Call& call, int axis) {
  const View& x = call.in[0];
  const int64_t step = x.size(axis + 1, x.rank()), block = step * x.shape[axis];
  for (int64_t start = 0, size = x.size(); start < size; start += block) {
    const T* in = x.as<T>() + start;
    T* out = call.out[0].as<T>() + start;
    std::copy_n(in, step, out);
    for_each_piece(step, block, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) out[i] = kCombine(out[i - step], in[i]);
    });
  }
}

}  // namespace

Types Cumulate::infer(const Types& in, Symbols&) const {
  expect_native(in[0]);
  expect(fn != CumulateFn::kLogSumExp || in[0].dtype == DType::kFloat64, "expected float64, not {}", to_string(in[0]));
  return {in[0]};
}

void Cumulate::evaluate(const Call& call) const {
  if (fn == CumulateFn::kLogSumExp) return run<double, log_add_exp>(call, axis);
  with_native_type(call.in[0].dtype, [&]<typename T>(T) {
    return fn == CumulateFn::kSum ? run<T, plus<T>>(call, axis) : run<T, times<T>>(call, axis);
  });
}

}  // namespace cameo

#include "ops/primitives/reduce.h"

#include <algorithm>
#include <limits>

#include "ops/fail.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

template <typename T>
T identity(ReduceFn fn, DType dtype) {
  if (fn != ReduceFn::kMax && fn != ReduceFn::kMin) return fn == ReduceFn::kProduct;
  if constexpr (std::is_floating_point_v<T>) {
    return std::numeric_limits<T>::infinity() * (fn == ReduceFn::kMax ? -1 : 1);
  } else {
    const T extreme = fn == ReduceFn::kMax ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    return extreme >> (64 - 8 * size_of(dtype));
  }
}

template <typename T>
T combine(ReduceFn fn, T a, T b) {
  switch (fn) {
    case ReduceFn::kProduct: return times(a, b);
    case ReduceFn::kMax: return greater_or_nan(a, b);
    case ReduceFn::kMin: return lesser_or_nan(a, b);
    default: return plus(a, b);
  }
}

// Reduces all of `part`, in row-major order.
template <typename T>
T reduce_all(ReduceFn fn, const View& part, RowWalk& walk, int64_t start) {
  T result = identity<T>(fn, part.dtype);
  for (int64_t row = 0; row < walk.rows(); ++row, walk.next()) {
    for (int64_t first = 0; first < walk.length(); first += kBlock) {
      T values[kBlock];
      const int64_t count = std::min(kBlock, walk.length() - first);
      checkpoint(3 * count);
      load(part, start + walk.offset(0) + first * walk.step(0), walk.step(0), count, dtype_of<T>(), values);
      for (int64_t i = 0; i < count; ++i) result = combine(fn, result, values[i]);
    }
  }
  const bool divides = fn == ReduceFn::kMean && (std::is_floating_point_v<T> || part.size() > 0);
  return divides ? result / static_cast<T>(part.size()) : result;
}

}  // namespace

std::string_view name_of(ReduceFn fn) {
  static constexpr std::string_view kNames[] = {"sum", "mean", "product", "max", "min"};
  return kNames[static_cast<size_t>(fn)];
}

Types Reduce::infer(const Types& in, Symbols&) const {
  expect(is_plain(in[0].dtype), "{} does not take {}", name_of(fn), name_of(in[0].dtype));
  Type result = in[0];
  for (const int axis : axes) result.shape[axis] = 1;
  return {result};
}

void Reduce::evaluate(const Call& call) const {
  const View &in = call.in[0], &out = call.out[0];
  PerAxis reduced;
  reduced.fill(1);
  for (const int axis : axes) reduced[axis] = in.shape[axis];
  const View part{in.dtype, in.data, Ints(reduced).first(in.rank()), in.strides};
  RowWalk walk({}, part);
  with_wide_type(in.dtype, [&]<typename T>(T) {
    PerAxis index{};
    do {
      int64_t from = 0, to = 0;
      for (int axis = 0; axis < in.rank(); ++axis) {
        from += index[axis] * in.strides[axis];
        to += index[axis] * out.strides[axis];
      }
      store(out, to, reduce_all<T>(fn, part, walk, from));
    } while (next_index(index, out.shape));
  });
}

}  // namespace cameo

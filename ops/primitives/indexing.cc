#include "ops/primitives/indexing.h"

#include <algorithm>

#include "cameo/memory.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/native.h"
#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

// Calls `visit(position in the output, position in the updates)` for the start of each row that is updated.
template <typename Visit>
void for_each_update(const Call& call, Visit visit) {
  const View &indices = call.in[1], &out = call.out[0];
  const int64_t width = out.size(1, out.rank());
  for (int64_t k = 0; k < indices.size(); ++k) {
    checkpoint(5 + width);
    visit(checked_index(indices.as<int64_t>()[k], out.shape[0]) * width, k * width);
  }
}

template <typename T>
T combine(ScatterFn fn, T a, T b) {
  switch (fn) {
    case ScatterFn::kMul: return times(a, b);
    case ScatterFn::kMax: return greater_or_nan(a, b);
    case ScatterFn::kMin: return lesser_or_nan(a, b);
    default: return plus(a, b);
  }
}

template <typename T>
void scatter_mean(const Call& call) {
  __extension__ using Sum = std::conditional_t<std::is_integral_v<T>, __int128, long double>;
  T* out = call.out[0].as<T>();
  const int64_t size = call.out[0].size(), width = size / call.out[0].shape[0];
  const MemoryReservation reservation(size * (sizeof(Sum) + sizeof(int64_t)));
  std::vector<Sum> sums(out, out + size);
  std::vector<int64_t> counts(size / width, 1);
  for_each_update(call, [&](int64_t to, int64_t from) {
    ++counts[to / width];
    for (int64_t i = 0; i < width; ++i) sums[to + i] += call.in[2].as<T>()[from + i];
  });
  for (int64_t i = 0; i < size; ++i) {
    const int64_t count = counts[i / width];
    out[i] = static_cast<T>((std::is_integral_v<T> && sums[i] < 0 ? sums[i] - (count - 1) : sums[i]) / count);
  }
}

}  // namespace

Types Locate::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kInt64 && in[1].dtype == DType::kInt64, "indices must be int64");
  return {{DType::kInt64, symbols.broadcast(in[0].shape, in[1].shape)}};
}

void Locate::evaluate(const Call& call) const {
  const int64_t size = length.evaluate(call.symbols);
  RowWalk walk(call.in, call.out[0]);
  for (int64_t row = 0; row < walk.rows(); ++row, walk.next()) {
    const int64_t *base = call.in[0].as<int64_t>() + walk.offset(0),
                  *indices = call.in[1].as<int64_t>() + walk.offset(1);
    int64_t* out = call.out[0].as<int64_t>() + walk.offset(2);
    const int64_t base_step = walk.step(0), index_step = walk.step(1), out_step = walk.step(2);
    for (int64_t i = 0, count = walk.length(); i < count; ++i) {
      const int64_t index = indices[i * index_step];
      out[i * out_step] =
          base[i * base_step] * size + (index >= 0 && index < size ? index : checked_index(index, size));
    }
  }
}

Types Scatter::infer(const Types& in, Symbols& symbols) const {
  const Type &data = in[0], &indices = in[1], &updates = in[2];
  expect(data.dtype == updates.dtype && data.rank() == updates.rank() && data.rank() > 0 && indices.rank() == 1 &&
             indices.dtype == DType::kInt64,
         "cannot scatter {} into {} at {}", to_string(updates), to_string(data), to_string(indices));
  if (fn != ScatterFn::kReplace) expect_native(data);
  for (int axis = 0; axis < data.rank(); ++axis) {
    symbols.require(is_equal(updates.shape[axis], (axis == 0 ? indices : data).shape[axis]),
                    "cannot scatter {} into {} at {}", {updates.shape, data.shape, indices.shape});
  }
  return {data};
}

void Scatter::evaluate(const Call& call) const {
  const View &updates = call.in[2], &out = call.out[0];
  const int64_t width = out.size(1, out.rank());
  copy(call.in[0], out);
  if (fn == ScatterFn::kReplace) {
    return for_each_update(
        call, [&](int64_t to, int64_t from) { copy_elements(out.dtype, updates.at(from), 1, out.at(to), 1, width); });
  }
  with_native_type(out.dtype, [&]<typename T>(T) {
    if (fn == ScatterFn::kMean) return scatter_mean<T>(call);
    for_each_update(call, [&](int64_t to, int64_t from) {
      for (int64_t i = 0; i < width; ++i)
        out.as<T>()[to + i] = combine(fn, out.as<T>()[to + i], updates.as<T>()[from + i]);
    });
  });
}

Types NonZero::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kBool, "expected bools, not {}", to_string(in[0]));
  return {{DType::kInt64, {in[0].rank(), symbols.late()}}};
}

Tensors NonZero::produce(const Tensors& in) const {
  const std::span<const bool> flags = in[0].values<bool>();
  const int64_t count = std::count(flags.begin(), flags.end(), true);
  Tensor coordinates(DType::kInt64, {in[0].rank(), count});
  const std::span<int64_t> out = coordinates.values<int64_t>();
  for (int64_t place = 0, found = 0; found < count; ++place) {
    if (!flags[place]) continue;
    checkpoint(20);
    for (int64_t axis = in[0].rank() - 1, rest = place; axis >= 0; rest /= in[0].shape()[axis--]) {
      out[axis * count + found] = rest % in[0].shape()[axis];
    }
    ++found;
  }
  return {coordinates};
}

}  // namespace cameo

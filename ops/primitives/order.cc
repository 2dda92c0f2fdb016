#include "ops/primitives/order.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/primitives/native.h"

namespace cameo {
namespace {

// `best` is kept as a heap with the worst on top, so most values cost one comparison and nothing is allocated.
template <typename T>
void select_best(const T* row, int64_t length, bool largest, std::span<int64_t> best) {
  const auto beats = [&](int64_t a, int64_t b) {
    return largest ? comes_before(row[b], row[a]) : comes_before(row[a], row[b]);
  };
  const auto precedes = [&](int64_t a, int64_t b) {
    checkpoint(20);
    return a < b ? !beats(b, a) : beats(a, b);
  };
  std::iota(best.begin(), best.end(), 0);
  std::make_heap(best.begin(), best.end(), precedes);
  for_each_piece(std::ssize(best), length, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      if (!beats(i, best.front())) continue;
      std::pop_heap(best.begin(), best.end(), precedes);
      best.back() = i;
      std::push_heap(best.begin(), best.end(), precedes);
    }
  });
  std::sort_heap(best.begin(), best.end(), precedes);
}

using RowOrder = std::function<bool(int64_t, int64_t)>;

template <typename T>
RowOrder order_of_rows(const Tensor& matrix) {
  return [data = matrix.values<T>().data(), width = matrix.shape()[1]](int64_t a, int64_t b) {
    checkpoint(20 + width);
    const T *x = data + a * width, *y = data + b * width;
    return std::lexicographical_compare(x, x + width, y, y + width, comes_before<T>);
  };
}

}  // namespace

Types TopK::infer(const Types& in, Symbols& symbols) const {
  expect_native(in[0]);
  Shape shape = in[0].shape;
  symbols.require(is_at_most(0, k) * is_at_most(k, shape.back()), "cannot take the best {} of {} values",
                  {{k}, {shape.back()}});
  shape.back() = max(k, 0);
  return {{DType::kInt64, shape}};
}

void TopK::evaluate(const Call& call) const {
  const View &x = call.in[0], &out = call.out[0];
  const int64_t length = x.shape.back(), count = out.shape.back();
  with_native_type(x.dtype, [&]<typename T>(T) {
    for (int64_t row = 0, rows = out.size() / count; row < rows; ++row) {
      select_best(x.as<T>() + row * length, length, largest, std::span(out.as<int64_t>() + row * count, count));
    }
  });
}

Types Unique::infer(const Types& in, Symbols& symbols) const {
  if (in[0].dtype != DType::kString) expect_native(in[0]);
  const Type per_distinct{DType::kInt64, {symbols.late()}};
  return {per_distinct, {DType::kInt64, {in[0].shape[0]}}, per_distinct};
}

Tensors Unique::produce(const Tensors& in) const {
  RowOrder is_before;
  if (in[0].dtype() == DType::kString) {
    is_before = order_of_rows<std::string>(in[0]);
  } else {
    with_native_type(in[0].dtype(), [&]<typename T>(T) { is_before = order_of_rows<T>(in[0]); });
  }
  const int64_t rows = in[0].shape()[0];
  Tensor order(DType::kInt64, {rows}), inverse(DType::kInt64, {rows});
  const std::span<int64_t> ascending = order.values<int64_t>(), which = inverse.values<int64_t>();
  std::iota(ascending.begin(), ascending.end(), 0);
  std::stable_sort(ascending.begin(), ascending.end(), is_before);

  // After this loop, `which` gives the first occurrence of each row.
  for (int64_t i = 0; i < rows; ++i) {
    const bool repeats = i > 0 && !is_before(ascending[i - 1], ascending[i]);
    which[ascending[i]] = repeats ? which[ascending[i - 1]] : ascending[i];
  }
  std::vector<int64_t> firsts, counts;
  for (int64_t i = 0; i < rows; ++i) {
    checkpoint(20);
    const int64_t row = sorted ? ascending[i] : i;
    if (which[row] == row) {
      which[row] = std::ssize(firsts);
      firsts.push_back(row);
      counts.push_back(0);
    } else {
      which[row] = which[which[row]];
    }
    ++counts[which[row]];
  }
  return {Tensor::of({std::ssize(firsts)}, firsts), inverse, Tensor::of({std::ssize(counts)}, counts)};
}

}  // namespace cameo

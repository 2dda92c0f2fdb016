#pragma once

#include <cmath>

#include "ops/tensors/convert.h"
#include "ops/tensors/view.h"

namespace cameo {

// Reference kernels compute in the widest type of their operands' family, and convert on the way in and out. So one
// loop serves every dtype, and float32 results are rounded once.

// Calls `f` with a zero of the type that `dtype` is computed in.
template <typename F>
void with_wide_type(DType dtype, F f) {
  if (is_float(dtype)) return f(double{});
  return is_signed(dtype) ? f(int64_t{}) : f(uint64_t{});
}

// The most elements that load() and store() move at once.
inline constexpr int64_t kBlock = 256;

// These convert `count` elements between a dense array of `dtype` and a view. In the view, the elements start at
// `offset` and are `step` apart.
void load(const View& view, int64_t offset, int64_t step, int64_t count, DType dtype, void* values);
void store(const View& view, int64_t offset, int64_t step, int64_t count, DType dtype, const void* values);

template <typename T>
T load(const View& view, int64_t offset) {
  if (view.dtype == DType::kFloat32 && std::is_floating_point_v<T>) return static_cast<T>(view.as<float>()[offset]);
  T value{};
  convert(view.dtype, view.at(offset), dtype_of<T>(), &value, 1);
  return value;
}

template <typename T>
void store(const View& view, int64_t offset, T value) {
  convert(dtype_of<T>(), &value, view.dtype, view.at(offset), 1);
}

// plus() and times() wrap on integers, where C++ would leave overflow undefined.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
T greater_or_nan(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

template <typename T>
T lesser_or_nan(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

}  // namespace cameo

#pragma once

#include "ops/op.h"

namespace cameo {

// Multiplies [..., M, K] by [..., K, N]. Both have a rank of 2 or more, and the leading axes broadcast.
struct MatMul {
  static constexpr OpInfo kInfo{"MatMul", OpClass::kContraction, kAnyStrides};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Describes a window that slides over the spatial axes. Every list has one entry for each of those axes.
struct Window {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape pads_before;
  Shape pads_after;
  // If this is set, the last window may reach past the end padding, provided that it starts before that padding.
  bool ceil_mode = false;

  auto attributes() const { return std::tie(kernel, strides, dilations, pads_before, pads_after, ceil_mode); }
  int rank() const { return static_cast<int>(kernel.size()); }
  bool may_crop() const;  // A negative pad crops the input.

  // Returns the shape [N, positions..., C] of the result for an input of [N, spatial..., C].
  Shape slide_over(const Shape& input, Symbols& symbols) const;
};

// Convolves with the channels last: x is [N, spatial..., C], and the result is [N, positions..., M]. The weights are
// laid out as in ONNX, [M, C / groups, kernel...]. A bias is added by a separate op.
struct Conv {
  static constexpr OpInfo kInfo{"Conv", OpClass::kContraction};
  Window window;
  int64_t groups = 1;

  auto attributes() const { return std::tie(window, groups); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// kPaddedMean divides by the number of taps that fall on the input or its padding. kMean counts only those on the
// input.
enum class PoolFn { kMax, kMean, kPaddedMean };

// Pools each window, with the channels last as in Conv.
struct Pool {
  static constexpr OpInfo kInfo{"Pool", OpClass::kReduce};
  PoolFn fn;
  Window window;

  auto attributes() const { return std::tie(fn, window); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

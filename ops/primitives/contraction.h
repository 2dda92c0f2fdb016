#pragma once

#include "ops/op.h"

namespace cameo {

// [..., M, K] x [..., K, N]. Both have a rank of 2 or more, and the leading axes broadcast.
struct MatMul {
  static constexpr OpInfo kInfo{"MatMul", OpClass::kContraction, kAnyStrides};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// A window that slides over the spatial axes, with one entry for each of them in every field.
struct Window {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape pads_before;
  Shape pads_after;
  bool ceil_mode = false;  // a last window may overhang the padding, if it starts before that

  auto attributes() const { return std::tie(kernel, strides, dilations, pads_before, pads_after, ceil_mode); }
  int rank() const { return static_cast<int>(kernel.size()); }
  bool may_crop() const;  // as a negative pad does

  // [N, spatial..., C] to [N, positions..., C].
  Shape slide_over(const Shape& input, Symbols& symbols) const;
};

// Channels last: x is [N, spatial..., C] and the result [N, positions..., M]. The weights are laid out as in ONNX,
// [M, C / groups, kernel...]. There is no bias: add it.
struct Conv {
  static constexpr OpInfo kInfo{"Conv", OpClass::kContraction};
  Window window;
  int64_t groups = 1;

  auto attributes() const { return std::tie(window, groups); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// The padded mean divides by the taps that fall on the input or its padding; the plain one counts only the input's.
enum class PoolFn { kMax, kMean, kPaddedMean };

// Channels last, like Conv.
struct Pool {
  static constexpr OpInfo kInfo{"Pool", OpClass::kReduce};
  PoolFn fn;
  Window window;

  auto attributes() const { return std::tie(fn, window); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

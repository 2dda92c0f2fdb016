#pragma once

#include "ops/expr.h"
#include "ops/primitives/contraction.h"

namespace cameo {

// A quantized number q stands for (q - zero) * scale. Scales and zero points broadcast against what they belong to.

// (x, scale, zero), to the type of the zero point. Integers round ties to even, and saturate.
struct Quantize {
  static constexpr OpInfo kInfo{"Quantize", OpClass::kElementwise};
  bool saturate = true;  // for 8-bit floats

  auto attributes() const { return std::tie(saturate); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// (q, scale, zero), to the type of the scale.
struct Dequantize {
  static constexpr OpInfo kInfo{"Dequantize", OpClass::kElementwise};

  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// The scale and the uint8 zero point that span both zero and all of x.
struct FitQuantization {
  static constexpr OpInfo kInfo{"FitQuantization", OpClass::kReduce};

  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// The MatMul, or the Conv, of (a - a_zero) and (b - b_zero), which are 8-bit integers. The inputs say how far it goes:
//
//   a, a_zero, b, b_zero        the sums in int32, which wrap if there are too many terms
//   ..., scale, bias            sums * scale + bias, in float32; both are scalars, or vectors along the last axis
//   ..., y_scale, y_zero        that, quantized again
struct IntegerProduct {
  static constexpr OpInfo kInfo{"IntegerProduct", OpClass::kContraction};
  enum Input { kA, kAZero, kB, kBZero, kScale, kBias, kYScale, kYZero };
  std::optional<Conv> conv;

  auto attributes() const { return std::tie(conv); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;

  // The sums alone, computed in this type.
  Expr sums_in(DType dtype, const Exprs& in) const;

  // How many terms each sum has, given the shape of b.
  Dim length(const Shape& weights) const;

  // The sums of the first four inputs as float32. These never wrap, so they are for any result that is a real number.
  Expr real_sums(const Exprs& in) const;
};

// (a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero): the sum of two quantized tensors of one shape and type.
struct QuantizedAdd {
  static constexpr OpInfo kInfo{"QuantizedAdd", OpClass::kOpaque};

  Types infer(const Types& in, Symbols&) const { return {in[0]}; }
  Exprs expand(const Exprs& in) const;
};

// (a, weights, scales, zeros): floats [..., K] times the transpose of N rows of weights that are quantized in blocks.
// The weights are bytes, [N, blocks, bytes of a block], and the last block may have a surplus. The scales are
// [N, blocks], and the zero points are as many or one, both of the type of a.
struct BlockMatMul {
  static constexpr OpInfo kInfo{"BlockMatMul", OpClass::kContraction};
  int bits;
  bool may_round = false;  // a kernel may round short runs of `a` to bytes, and multiply integers

  auto attributes() const { return std::tie(bits, may_round); }
  Types infer(const Types& in, Symbols& symbols) const;
  Exprs expand(const Exprs& in) const;
};

// Float32 weights, [K, N] or if transposed [N, K], to the weights and scales of an 8-bit BlockMatMul.
struct QuantizeBlocks {
  static constexpr OpInfo kInfo{"QuantizeBlocks", OpClass::kOpaque};
  static constexpr int64_t kBlockSize = 64;
  static constexpr int kZero = 128;
  bool transposed;

  auto attributes() const { return std::tie(transposed); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

inline bool is_byte_integer(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

// Splits each byte along the last axis into 8 / bits numbers, the lowest bits first.
Expr unpack_bits(Expr bytes, int bits);

}  // namespace cameo

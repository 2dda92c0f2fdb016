// This file lowers DequantizePacked, for those block formats of GGUF files that need no large code book.

#include <algorithm>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/bit_cast.h"

namespace cameo::onnx {
namespace {

// Reads a field of all blocks at once. Each result is [blocks, entries].
struct Blocks {
  Expr bytes;

  Expr unsigned_at(int offset, int count) const { return cast(slice(bytes, 1, offset, count), DType::kInt32); }
  Expr signed_at(int offset, int count) const { return cast(slice(bytes, 1, offset, count), DType::kInt8); }

  Expr half_at(int offset) const {
    const Expr bits = cast(unsigned_at(offset, 1) + unsigned_at(offset + 1, 1) * 256, DType::kUint16);
    return emit(BitCast{DType::kFloat16, 16}, {bits});
  }

  // Reads codes of `bits` bits. Each run of bytes gives the lowest code of all its bytes, then the next code, and so
  // on.
  Expr codes_at(int offset, int count, int bits, int run) const {
    const Expr runs = split_axis(unsigned_at(offset, count), 1, {count / run, 1, run});
    const Expr shifts = cast(positions(builder_of(bytes), 8 / bits, 1) * bits, DType::kInt32);
    return merge_axes(binary(BinaryFn::kAnd, binary(BinaryFn::kShiftRight, runs, shifts), (1 << bits) - 1), 1, 4);
  }
};

Expr real(Expr x) { return cast(x, DType::kFloat32); }

// Each entry of `shared` serves an equal run of `values`.
Expr spread_over(Expr shared, Expr values) { return repeat(real(shared), 1, floor_div(values.dim(1), shared.dim(1))); }
Expr scaled(Expr scales, Expr values) { return spread_over(scales, values) * real(values); }

Expr look_up(Expr codes, const std::vector<float>& table) {
  return gather(builder_of(codes).constant(Tensor::of({std::ssize(table)}, table)), codes, 0);
}

Expr nonlinear(Expr codes) {
  return look_up(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

Expr five_bit_codes(const Blocks& b, int offset) {
  return b.codes_at(offset + 4, 16, 4, 16) + b.codes_at(offset, 4, 1, 1) * 16;
}

Expr less_minima(Expr values, Expr minima) { return values - spread_over(minima, values); }

// Eight scales and eight minima of six bits each lie in bytes 4 to 15.
Expr with_six_bit_scales(const Blocks& b, Expr codes) {
  const auto six_bits = [&](int which) {
    const Expr first = b.unsigned_at(4 + 4 * which, 4), nibbles = slice(b.codes_at(12, 4, 4, 4), 1, 4 * which, 4);
    return scaled(b.half_at(2 * which), concat({binary(BinaryFn::kAnd, first, 63), nibbles + first / 64 * 16}, 1));
  };
  return less_minima(scaled(six_bits(0), codes), six_bits(1));
}

Expr q2_k(const Blocks& b) {
  const Expr nibbles = b.codes_at(0, 16, 4, 16), scales = scaled(b.half_at(80), slice(nibbles, 1, 0, 16));
  return less_minima(scaled(scales, b.codes_at(16, 64, 2, 32)), scaled(b.half_at(82), slice(nibbles, 1, 16, 16)));
}

Expr q3_k(const Blocks& b) {
  const Expr scales = scaled(b.half_at(108), b.codes_at(96, 8, 4, 8) + b.codes_at(104, 4, 2, 4) * 16 - 32);
  return scaled(scales, b.codes_at(32, 64, 2, 32) + b.codes_at(0, 32, 1, 32) * 4 - 4);
}

Expr q6_k(const Blocks& b) {
  return scaled(scaled(b.half_at(208), b.signed_at(192, 16)),
                b.codes_at(0, 128, 4, 64) + b.codes_at(128, 64, 2, 32) * 16 - 32);
}

Expr iq4_xs(const Blocks& b) {
  const Expr scales = scaled(b.half_at(0), b.codes_at(4, 4, 4, 1) + b.codes_at(2, 2, 2, 1) * 16 - 32);
  return scaled(scales, nonlinear(b.codes_at(8, 128, 4, 16)));
}

Expr mxfp4(const Blocks& b) {
  const Expr doubled = look_up(b.codes_at(1, 16, 4, 16), {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
  return scaled(binary(BinaryFn::kPow, 2, cast(b.unsigned_at(0, 1) - 128, DType::kFloat64)), doubled);
}

struct Format {
  std::string_view name;
  int bytes;
  Expr (*decode)(const Blocks&);
};

constexpr Format kFormats[] = {
    {"gguf:q4_0", 18, [](const Blocks& b) { return scaled(b.half_at(0), b.codes_at(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 20,
     [](const Blocks& b) { return scaled(b.half_at(0), b.codes_at(4, 16, 4, 16)) + real(b.half_at(2)); }},
    {"gguf:q5_0", 22, [](const Blocks& b) { return scaled(b.half_at(0), five_bit_codes(b, 2) - 16); }},
    {"gguf:q5_1", 24, [](const Blocks& b) { return scaled(b.half_at(0), five_bit_codes(b, 4)) + real(b.half_at(2)); }},
    {"gguf:q8_0", 34, [](const Blocks& b) { return scaled(b.half_at(0), b.signed_at(2, 32)); }},
    {"gguf:q8_1", 36, [](const Blocks& b) { return scaled(b.half_at(0), b.signed_at(4, 32)); }},
    {"gguf:q2_k", 84, q2_k},
    {"gguf:q3_k", 110, q3_k},
    {"gguf:q4_k", 144, [](const Blocks& b) { return with_six_bit_scales(b, b.codes_at(16, 128, 4, 32)); }},
    {"gguf:q5_k", 176,
     [](const Blocks& b) {
       return with_six_bit_scales(b, b.codes_at(48, 128, 4, 32) + b.codes_at(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 210, q6_k},
    {"gguf:iq4_nl", 18, [](const Blocks& b) { return scaled(b.half_at(0), nonlinear(b.codes_at(2, 16, 4, 16))); }},
    {"gguf:iq4_xs", 136, iq4_xs},
    {"gguf:tq2_0", 66, [](const Blocks& b) { return scaled(b.half_at(64), b.codes_at(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 17, mxfp4},
    {"gguf:q1_0", 18, [](const Blocks& b) { return scaled(b.half_at(0), b.codes_at(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 18, [](const Blocks& b) { return scaled(b.half_at(0), b.codes_at(2, 16, 2, 1) - 1); }},
};

Expr dequantize_packed(const Operation& node) {
  const std::string_view name = node.text("format");
  const auto* format =
      std::find_if(std::begin(kFormats), std::end(kFormats), [&](const Format& f) { return f.name == name; });
  if (format == std::end(kFormats)) {
    fail(ErrorCode::kUnsupported, "the format '{}' is not supported; quantize to another, such as gguf:q4_k", name);
  }
  const Expr bytes = node.of_rank(0, 1);
  expect(bytes.dtype() == DType::kUint8, "the input must be uint8");
  const Expr values = format->decode({split_axis(bytes, 0, {floor_div(bytes.dim(0), format->bytes), format->bytes})});
  return cast(reshape(values, to_shape(node.integers("shape"))), node.dtype("output_dtype", DType::kFloat32));
}

constexpr Operator kOperators[] = {
    {"DequantizePacked", dequantize_packed, "format output_dtype shape"},
};

}  // namespace

Family gguf_operators() { return {"GGUF blocks", "", kOperators}; }

}  // namespace cameo::onnx

// Weights that are packed in a few bits each, with a scale for each block of them.

#include "engine/onnx/operators/microsoft/blocks.h"

#include "engine/onnx/operators/linear_algebra.h"
#include "engine/onnx/operators/quantized/quantization.h"
#include "engine/onnx/operators/toolkit.h"
#include "ops/composites/quantized.h"

namespace cameo::onnx {
namespace {

// `count` numbers from each row of packed bytes, whose last byte may be partly unused.
Expr unpack(Expr bytes, int bits, const Dim& count) {
  const Expr numbers = unpack_bits(bytes, bits);
  bytes.emitter().symbols().require(is_equal(ceil_div(count * bits, 8), bytes.dim(-1)),
                                    "the bytes {} do not hold rows of {} numbers", {bytes.shape(), {count}});
  return slice(numbers, numbers.rank() - 1, 0, count);
}

Expr matmul_nbits(const Operation& node) {
  if (node.flag("weight_prepacked"))
    fail(ErrorCode::kUnsupported, "its weights are laid out for a GPU; export it for the CPU");
  const int64_t depth = node.positive("K"), columns = node.positive("N"), block_size = node.positive("block_size");
  const int64_t blocks = (depth + block_size - 1) / block_size;
  if (node.optional(4)) {
    for (int64_t k = 0; const int64_t block : node.constant_integers(4)) {
      if (block != k++ / block_size)
        fail(ErrorCode::kUnsupported, "'g_idx' reorders the blocks; quantize without act-order");
    }
  }
  const Expr a = node.of_rank_at_least(0, 1);
  node.symbols().require(is_equal(a.dim(-1), depth), "the input {} must have rows of {}", {a.shape(), {depth}});
  const int bits = bit_width(node, "bits");
  const Expr weights = reshape(node[1], {columns, blocks, block_size * bits / 8});
  constexpr int64_t kInt8IsEnough = 4;
  const Expr y = block_matmul(a, weights, reshape(node[2], {columns, blocks}), node.optional(3), bits,
                              node.integer("accuracy_level", 0) == kInt8IsEnough);
  return node.optional(5) ? y + node[5] : y;
}

// The formats of bitsandbytes, in which four bits choose among sixteen fixed values, the high bits of a byte first.
Expr matmul_bnb4(const Operation& node) {
  static const std::vector<float> kFp4 = {0, 1 / 192.f,  2 / 3.f,  1,  1 / 3.f,  1 / 2.f,  1 / 6.f,  1 / 4.f,
                                          0, -1 / 192.f, -2 / 3.f, -1, -1 / 3.f, -1 / 2.f, -1 / 6.f, -1 / 4.f};
  static const std::vector<float> kNormalFloat4 = {
      -1,          -0.69619280f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.09105004f, 0,
      0.07958030f, 0.16093020f,  0.24611230f,  0.33791524f,  0.44070983f,  0.56261700f,  0.72295684f,  1};
  const int64_t format = node.integer("quant_type");
  expect(format == 0 || format == 1, "the attribute 'quant_type' must be 0 or 1");
  const Expr a = widened(node[0]);
  const Expr levels = cast(node.builder().constant(Tensor::of({16}, format == 0 ? kFp4 : kNormalFloat4)), a.dtype());

  const Shape shape{node.positive("N"), node.positive("K")};
  const Expr codes = merge_axes(flip(unpack_bits(unsqueeze(node.of_rank(1, 1), 1), 4), 1), 0, 2);
  const Expr values = gather(levels, as_indices(slice(codes, 0, 0, product(shape))), 0);
  const Expr weights = reshape(values * spread_along(widened(node[2]), values, 0, node.positive("block_size")), shape);
  return cast(matmul_any_rank(a, node.flag("transB", true) ? swap_axes(weights, 0, 1) : weights), node[0].dtype());
}

// Only the rows that are asked for are unpacked.
Expr gather_block_quantized(const Operation& node) {
  const int rank = node[0].rank();
  const int gathered = checked_axis(node.integer("gather_axis", 0), rank);
  const int blocked = checked_axis(node.integer("quantize_axis", 1), rank);
  const bool packed = node[0].dtype() == DType::kUint8;
  const int bits = packed ? bit_width(node, "bits") : 8;
  expect(bits == 8 || blocked == rank - 1, "packed numbers must be quantized along the last axis");

  const Expr indices = as_indices(node[1]);
  const bool early = gathered != blocked;
  const auto rows = [&](int input) {
    return early ? gather(node.of_rank(input, rank), indices, gathered) : node.of_rank(input, rank);
  };
  const int axis = early && blocked > gathered ? blocked + indices.rank() - 1 : blocked;

  const Expr values = packed ? unpack_bits(rows(0), bits) : rows(0), scales = rows(2);
  Expr zeros = values.scalar(packed ? 1 << (bits - 1) : 0);
  if (node.optional(3)) zeros = packed ? unpack(rows(3), bits, scales.dim(-1)) : rows(3);

  const int64_t block_size = node.positive("block_size", 128);
  const Expr y = dequantize(
      {values, spread_along(scales, values, axis, block_size), spread_along(zeros, values, axis, block_size)});
  return early ? y : gather(y, indices, gathered);
}

constexpr Operator kOperators[] = {
    {"GatherBlockQuantized", gather_block_quantized, "bits block_size gather_axis quantize_axis"},
    {"MatMulBnb4", matmul_bnb4, "K N block_size quant_type training_mode transB"},
    {"MatMulNBits", matmul_nbits, "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

int bit_width(const Operation& node, std::string_view name, int otherwise) {
  const int64_t bits = node.integer(name, otherwise);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::kUnsupported, "'{}' is {}, but must be 2, 4 or 8", name, bits);
  return static_cast<int>(bits);
}

Expr block_matmul(Expr a, Expr weights, Expr scales, Expr zeros, int bits, bool may_round) {
  const Dim &columns = scales.dim(0), &blocks = scales.dim(1);
  if (!zeros) {
    zeros = a.scalar(1 << (bits - 1));
  } else if (zeros.dtype() == DType::kUint8) {
    zeros = cast(unpack(reshape(zeros, {columns, ceil_div(blocks * bits, 8)}), bits, blocks), a.dtype());
  } else {
    zeros = reshape(zeros, scales.shape());
  }
  const Expr y = emit(BlockMatMul{bits, may_round},
                      {widened(a.rank() == 1 ? unsqueeze(a, 0) : a), weights, widened(scales), widened(zeros)});
  return cast(a.rank() == 1 ? squeeze(y, 0) : y, a.dtype());
}

Family block_quantized_operators() { return {"Weights quantized in blocks", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

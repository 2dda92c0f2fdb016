// This file lowers the operators whose weights are packed in a few bits each, with a scale for each block of weights.

#include "engine/compiler/onnx/operators/microsoft/blocks.h"

#include <algorithm>

#include "engine/compiler/onnx/operators/checks.h"
#include "engine/compiler/onnx/operators/linear_algebra.h"
#include "engine/compiler/onnx/operators/quantized/quantization.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/composites/quantized.h"

namespace cameo::onnx {
namespace {

// This is the reverse of unpack_bits.
Expr pack_bits(Expr numbers, int bits) {
  const int last = numbers.rank() - 1, per_byte = 8 / bits;
  const Expr groups = split_axis(numbers, last, {floor_div(numbers.dim(last), per_byte), per_byte});
  Expr bytes = pick(groups, last + 1, 0);
  for (int i = 1; i < per_byte; ++i) bytes = bytes | binary(BinaryFn::kShiftLeft, pick(groups, last + 1, i), i * bits);
  return bytes;
}

// Returns the zero points as floats: either one for all blocks, or [N, blocks].
Expr real_zero_points(Expr zeros, Expr like, const Shape& shape, int bits) {
  if (!zeros) return like.scalar(1 << (bits - 1));
  if (zeros.dtype() != DType::kUint8) return zeros.rank() == 0 ? zeros : reshape(zeros, shape);
  return cast(unpack_rows(reshape(zeros, {shape[0], ceil_div(shape[1] * bits, 8)}), bits, shape[1]), like.dtype());
}

// Runs holds the terms of a product, sorted into runs that each have one block's scale. A block with too many terms
// takes several runs, and a run with too few is padded with the index one past the last term.
struct Runs {
  std::vector<int64_t> terms;
  std::vector<int64_t> blocks;
};

Runs sort_into_runs(const std::vector<int64_t>& block_of_term, int64_t blocks, int64_t block_size) {
  const int64_t depth = std::ssize(block_of_term);
  std::vector<std::vector<int64_t>> members(blocks);
  for (int64_t term = 0; term < depth; ++term) {
    const int64_t block = block_of_term[term];
    expect(block >= 0 && block < blocks, "'g_idx' holds {}, but there are {} blocks", block, blocks);
    members[block].push_back(term);
  }
  Runs runs;
  for (int64_t block = 0; block < blocks; ++block) {
    runs.blocks.resize(runs.blocks.size() + (std::ssize(members[block]) + block_size - 1) / block_size, block);
    runs.terms.insert(runs.terms.end(), members[block].begin(), members[block].end());
    runs.terms.resize(runs.blocks.size() * block_size, depth);
  }
  return runs;
}

// GPTQ quantizes terms in the order of their activations, and "g_idx" names the block of each. The weights can stay
// packed if they are sorted once and the input is sorted for each request. Returns null if the terms are in order
// already.
Expr regrouped_matmul(const Operation& node, Expr a, Expr weights, Expr scales, int bits) {
  const int64_t depth = node.positive("K"), block_size = node.positive("block_size");
  const int64_t blocks = (depth + block_size - 1) / block_size;
  std::vector<int64_t> block_of_term = node.constant_integers(4);
  expect(std::ssize(block_of_term) == depth || std::ssize(block_of_term) == blocks * block_size,
         "'g_idx' must have an entry for each of {} terms", depth);
  block_of_term.resize(depth);
  int64_t term = 0;
  if (std::ranges::all_of(block_of_term, [&](int64_t block) { return block == term++ / block_size; })) return {};

  const Runs runs = sort_into_runs(block_of_term, blocks, block_size);
  const auto indices = [&](const std::vector<int64_t>& list) {
    return node.builder().constant(Tensor::of({std::ssize(list)}, list));
  };
  const Expr terms = indices(runs.terms), owners = indices(runs.blocks);
  const Expr numbers =
      gather(unpack_bits(merge_axes(weights, 1, 3), bits), minimum(terms, scalar_size(terms, depth - 1)), 1);
  const Expr zeros = real_zero_points(node.optional(3), a, scales.shape(), bits);
  const int last = a.rank() - 1;
  return block_matmul(gather(pad(a, last, 0, std::ssize(runs.terms) > depth, a.scalar(0)), terms, last),
                      pack_bits(split_axis(numbers, 1, {owners.dim(0), block_size}), bits), gather(scales, owners, 1),
                      zeros.rank() == 0 ? zeros : gather(zeros, owners, 1), bits);
}

Expr nbits_product(const Operation& node) {
  const int64_t depth = node.positive("K"), columns = node.positive("N"), block_size = node.positive("block_size");
  const int64_t blocks = (depth + block_size - 1) / block_size;
  const Expr a = node.of_rank_at_least(0, 1);
  node.symbols().require(is_equal(a.dim(-1), depth), "the input {} must have rows of {}", {a.shape(), {depth}});
  // Empty weights stand for a projection that was left out.
  if (node.fixed(product(node[1].shape())) == 0)
    return full(a, joined(sub_shape(a.shape(), 0, a.rank() - 1), {columns}), 0);

  const int bits = bit_width(node, "bits");
  const Expr weights = reshape(node[1], {columns, blocks, block_size * bits / 8});
  const Expr scales = reshape(node[2], {columns, blocks});
  if (const Expr y = node.optional(4) ? regrouped_matmul(node, a, weights, scales, bits) : Expr()) return y;
  constexpr int64_t kInt8IsEnough = 4;
  return block_matmul(a, weights, scales, node.optional(3), bits, node.integer("accuracy_level", 0) == kInt8IsEnough);
}

Expr matmul_nbits(const Operation& node) {
  if (node.flag("weight_prepacked"))
    fail(ErrorCode::kUnsupported, "its weights are laid out for a GPU; export it for the CPU");
  const Expr y = nbits_product(node);
  return node.optional(5) ? y + with_shape(node[5], {y.dim(-1)}, "the bias has the shape {} but must have {}") : y;
}

// Handles the formats of bitsandbytes, in which four bits choose among sixteen fixed values. The high bits of a byte
// come first.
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

// Only the rows that are asked for are unpacked. An index that is out of range gives zeros.
Expr gather_block_quantized(const Operation& node) {
  const Expr data = node[0];
  const int rank = data.rank();
  const int gathered = checked_axis(node.integer("gather_axis", 0), rank);
  const int blocked = checked_axis(node.integer("quantize_axis", 1), rank);
  const bool packed = data.dtype() == DType::kUint8, floats = is_float(data.dtype());
  const int bits = packed ? bit_width(node, "bits") : 8;
  expect(bits == 8 || (blocked == rank - 1 && gathered != blocked),
         "packed numbers must be quantized along the last axis, and gathered along another");
  expect(!floats || !node.optional(3), "floats take no zero points");

  // Floats may have one block for the whole axis, and may share their scales along any other.
  const Dim length = data.dim(blocked) * (8 / bits);
  const int64_t block_size = floats && node.integer("block_size", 128) == 0 ? std::max<int64_t>(node.fixed(length), 1)
                                                                            : node.positive("block_size", 128);
  Shape blocks = data.shape();
  blocks[blocked] = ceil_div(length, block_size);
  Shape stored = blocks;
  for (int axis = 0; floats && axis < rank; ++axis) {
    if (axis != blocked) stored[axis] = choose(is_equal(node.of_rank(2, rank).dim(axis), 1), 1, blocks[axis]);
  }
  const Expr all_scales = with_shape(node[2], stored, "the scales have the shape {} but must have {}");
  stored[blocked] = ceil_div(stored[blocked] * bits, 8);
  if (node.optional(3)) with_shape(node[3], stored, "the zero points have the shape {} but must have {}");

  const Expr given = as_indices(node[1]), size = scalar_size(given, data.dim(gathered));
  const Expr exists = less_equal(-size, given) & less(given, size), indices = select(exists, given, 0);
  const bool early = gathered != blocked;
  const auto rows = [&](Expr x) {
    if (!early) return x;
    return gather(
        x, x.dim(gathered) == data.dim(gathered) ? indices : indices * scalar_size(given, is_less(1, x.dim(gathered))),
        gathered);
  };
  const int axis = early && blocked > gathered ? blocked + indices.rank() - 1 : blocked;

  const Expr values = packed ? unpack_bits(rows(data), bits) : rows(data), scales = rows(all_scales);
  Expr zeros = values.scalar(packed ? 1 << (bits - 1) : 0);
  if (node.optional(3)) zeros = packed ? unpack_rows(rows(node[3]), bits, scales.dim(-1)) : rows(node[3]);
  const Expr y = dequantize(
      {values, spread_along(scales, values, axis, block_size), spread_along(zeros, values, axis, block_size)});
  return select(reshape(exists, joined(exists.shape(), Shape(rank - 1 - gathered, 1))),
                early ? y : gather(y, indices, gathered), 0);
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

Expr unpack_rows(Expr bytes, int bits, const Dim& count) {
  const Expr numbers = unpack_bits(bytes, bits);
  bytes.emitter().symbols().require(is_equal(ceil_div(count * bits, 8), bytes.dim(-1)),
                                    "the bytes {} do not hold rows of {} numbers", {bytes.shape(), {count}});
  return slice(numbers, numbers.rank() - 1, 0, count);
}

Expr block_matmul(Expr a, Expr weights, Expr scales, Expr zeros, int bits, bool may_round) {
  zeros = real_zero_points(zeros, a, scales.shape(), bits);
  const Expr y = emit(BlockMatMul{bits, may_round},
                      {widened(a.rank() == 1 ? unsqueeze(a, 0) : a), weights, widened(scales), widened(zeros)});
  return cast(a.rank() == 1 ? squeeze(y, 0) : y, a.dtype());
}

Family block_quantized_operators() { return {"Weights quantized in blocks", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

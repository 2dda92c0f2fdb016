// Packing takes several codes as the digits of one number, called a group, and then lays the bits of the groups into
// words. Pack and Unpack therefore each regroup digits twice.

#include <bit>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/tensors/convert.h"

namespace cameo::onnx {
namespace {

// DigitCodec converts between numbers and their `count` digits, which lie along the last axis of an int64 tensor with
// the least significant first.
struct DigitCodec {
  int64_t radix;
  int64_t count;

  Expr place_values(Expr like) const {
    std::vector<int64_t> values(count, 1);
    for (int64_t i = 1; i < count; ++i) values[i] = values[i - 1] * radix;
    return builder_of(like).constant(Tensor::of({count}, values));
  }

  Expr digits_of(Expr numbers) const {
    const Expr digits =
        binary(BinaryFn::kMod, unsqueeze(numbers, -1) / place_values(numbers), static_cast<double>(radix));
    return merge_axes(digits, numbers.rank() - 1, digits.rank());
  }

  // Surplus digits are dropped, and missing ones are 0.
  Expr numbers_from(Expr digits, const Dim& numbers) const {
    const int last = digits.rank() - 1;
    const Expr whole =
        split_axis(pad(digits, last, 0, numbers * count - digits.dim(last), digits.scalar(0)), last, {numbers, count});
    return squeeze(reduce(ReduceFn::kSum, whole * place_values(digits), {last + 1}), last + 1);
  }
};

struct Packing {
  Packing(const Operation& node, DType storage) : word{2, bits_of(storage)} {
    expect(storage == DType::kUint8 || storage == DType::kUint32, "words must be uint8 or uint32");
    expect(node.has("bits") != (node.has("radix") || node.has("group_size")),
           "give either 'bits', or 'radix' and 'group_size'");
    codes = node.has("bits") ? DigitCodec{int64_t{1} << std::min<int64_t>(node.positive("bits"), 9), 1}
                             : DigitCodec{node.positive("radix"), node.positive("group_size")};
    expect(codes.radix >= 2 && codes.radix <= 256, "a code must have from 2 to 256 values");
    int64_t values = 1;
    for (int64_t i = 0; i < codes.count; ++i) {
      expect(!__builtin_mul_overflow(values, codes.radix, &values), "a group must fit in 63 bits");
    }
    group = {2, static_cast<int64_t>(std::bit_width<uint64_t>(values - 1))};
  }

  Dim groups_for(const Dim& count) const { return ceil_div(count, codes.count); }
  Dim words_for(const Dim& count) const { return ceil_div(groups_for(count) * group.count, word.count); }

  DigitCodec codes{}, group{}, word;
};

Expr pack(const Operation& node) {
  const DType storage = node.dtype("output_type", DType::kUint8);
  const Packing packing(node, storage);
  const int axis = node.axis(node[0].rank(), -1), last = node[0].rank() - 1;
  const Expr codes = move_axis(as_indices(node[0]), axis, last);
  const Expr bits = packing.group.digits_of(packing.codes.numbers_from(codes, packing.groups_for(codes.dim(last))));
  return cast(move_axis(packing.word.numbers_from(bits, packing.words_for(codes.dim(last))), last, axis), storage);
}

Expr unpack(const Operation& node) {
  const Packing packing(node, node[0].dtype());
  const int axis = node.axis(node[0].rank(), -1), last = node[0].rank() - 1;
  const Expr words = move_axis(as_indices(node[0]), axis, last);
  const Dim count = node.size(1);
  node.symbols().require(is_equal(words.dim(last), packing.words_for(count)), "{} words do not hold {} codes",
                         {{words.dim(last)}, {count}});
  const Expr codes =
      packing.codes.digits_of(packing.group.numbers_from(packing.word.digits_of(words), packing.groups_for(count)));
  return cast(move_axis(slice(codes, last, 0, count), last, axis), DType::kUint8);
}

constexpr Operator kOperators[] = {
    {"Pack", pack, "axis bits group_size output_type radix"},
    {"Unpack", unpack, "axis bits group_size radix"},
};

}  // namespace

Family packing_operators() { return {"Bit packing", "", kOperators}; }

}  // namespace cameo::onnx

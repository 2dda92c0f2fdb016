#include "engine/graph/follow.h"

#include <algorithm>
#include <limits>

#include "ops/expr.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/sizes.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

// This is enough for the pads of a tensor of the highest rank, twice over.
constexpr int64_t kMaxEntries = 4 * kMaxRank;

bool can_follow(const Type& type) {
  const bool integral = type.dtype == DType::kInt64 || type.dtype == DType::kInt32 || type.dtype == DType::kBool;
  return integral && type.ranked && constant_shape(type.shape) && product(type.shape).highest() <= kMaxEntries;
}

// Moves entries as `op` moves elements, by running it on their positions. Only the first `moved` inputs are data.
Shape move_entries(const Op& op, const Values& inputs, const std::vector<Shape>& entries, size_t moved) {
  Shape all;
  Tensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= moved) {
      tensors.push_back(inputs[i]->constant->load());
      continue;
    }
    Tensor& positions = tensors.emplace_back(DType::kInt64, evaluate(inputs[i]->type.shape, {}));
    for (size_t k = 0; k < entries[i].size(); ++k)
      positions.values<int64_t>()[k] = static_cast<int64_t>(all.size() + k);
    all.insert(all.end(), entries[i].begin(), entries[i].end());
  }
  const Tensor positions = run_op(op, tensors)[0];
  Shape result;
  for (const int64_t position : positions.values<int64_t>()) result.push_back(all[position]);
  return result;
}

std::optional<Dim> follow_binary(BinaryFn fn, const Dim& a, const Dim& b, bool on_bools, Symbols& symbols) {
  // Integer division rounds toward zero, which for sizes is down.
  const auto on_sizes = [&] { return symbols.assume(is_less(0, b)) && symbols.assume(is_at_most(0, a)); };
  // Arithmetic on sizes saturates where that on integers wraps around, so huge operands are not followed.
  const auto is_huge = [](const Dim& x) { return x.constant() && (x.lowest() < INT32_MIN || x.lowest() > INT32_MAX); };
  const bool may_overflow = fn == BinaryFn::kAdd || fn == BinaryFn::kSub || fn == BinaryFn::kMul;
  if (may_overflow && (is_huge(a) || is_huge(b))) return std::nullopt;
  switch (fn) {
    case BinaryFn::kAdd: return a + b;
    case BinaryFn::kSub: return a - b;
    case BinaryFn::kMul: return a * b;
    case BinaryFn::kMax: return max(a, b);
    case BinaryFn::kMin: return min(a, b);
    case BinaryFn::kEqual: return is_equal(a, b);
    case BinaryFn::kLess: return is_less(a, b);
    case BinaryFn::kLessEqual: return is_at_most(a, b);
    case BinaryFn::kDiv: return on_sizes() ? std::optional(floor_div(a, b)) : std::nullopt;
    case BinaryFn::kFmod: return on_sizes() ? std::optional(floor_mod(a, b)) : std::nullopt;
    case BinaryFn::kMod: return symbols.assume(is_less(0, b)) ? std::optional(floor_mod(a, b)) : std::nullopt;
    case BinaryFn::kAnd: return on_bools ? std::optional(a * b) : std::nullopt;
    case BinaryFn::kOr: return on_bools ? std::optional(max(a, b)) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Dim> follow_element(const Op& op, const Shape& x, DType dtype, Symbols& symbols) {
  if (const Binary* binary = op.as<Binary>())
    return follow_binary(binary->fn, x[0], x[1], dtype == DType::kBool, symbols);
  if (op.as<Select>()) return choose(x[0], x[1], x[2]);
  if (op.as<Cast>()) return dtype == DType::kBool ? 1 - is_equal(x[0], 0) : x[0];
  if (op == Unary{UnaryFn::kNeg}) return -x[0];
  if (op == Unary{UnaryFn::kAbs}) return max(x[0], -x[0]);
  if (op == Unary{UnaryFn::kNot} && dtype == DType::kBool) return 1 - x[0];
  return std::nullopt;
}

std::optional<Shape> follow_elementwise(const Op& op, const Values& inputs, std::vector<Shape> entries,
                                        const Type& result, Symbols& symbols) {
  for (size_t i = 0; i < inputs.size(); ++i)
    entries[i] = move_entries(Broadcast{result.shape}, {inputs[i]}, {entries[i]}, 1);
  Shape followed;
  for (size_t k = 0; k < entries[0].size(); ++k) {
    Shape operands;
    for (const Shape& input : entries) operands.push_back(input[k]);
    const std::optional<Dim> entry = follow_element(op, operands, result.dtype, symbols);
    using Int32 = std::numeric_limits<int32_t>;
    if (!entry || (result.dtype == DType::kInt32 &&
                   !symbols.assume(is_at_most(Int32::min(), *entry) * is_at_most(*entry, Int32::max())))) {
      return std::nullopt;
    }
    followed.push_back(symbols.bounded(*entry));
  }
  return followed;
}

}  // namespace

std::optional<Shape> followed_entries(const Value& value) {
  if (const SizeValues* sizes = value.made_by<SizeValues>()) return sizes->entries;
  if (!value.constant || !can_follow(value.type)) return std::nullopt;
  const Tensor entries = value.constant->load().cast(DType::kInt64);
  return to_shape(entries.values<int64_t>());
}

std::optional<Shape> follow(const Op& op, const Values& inputs, const Type& result, Symbols& symbols) {
  if (inputs.empty() || !can_follow(result)) return std::nullopt;
  std::vector<Shape> entries;
  for (const Value* input : inputs) {
    std::optional<Shape> followed = followed_entries(*input);
    if (!followed) return std::nullopt;
    entries.push_back(std::move(*followed));
  }
  if (op.is(OpClass::kElementwise)) return follow_elementwise(op, inputs, entries, result, symbols);
  if (op.as<Concat>() || (op.is(OpClass::kView) && !op.reads_symbols())) {
    return move_entries(op, inputs, entries, inputs.size());
  }
  if (op.as<Gather>() && inputs[1]->constant) return move_entries(op, inputs, entries, 1);
  if (const Reduce* reduce = op.as<Reduce>();
      reduce && reduce->fn == ReduceFn::kProduct && result.dtype == DType::kInt64 && product(result.shape) == 1) {
    return Shape{symbols.bounded(product(entries[0]))};
  }
  return std::nullopt;
}

}  // namespace cameo

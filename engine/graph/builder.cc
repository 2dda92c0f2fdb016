#include "engine/graph/builder.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/primitives/sizes.h"

namespace cameo {
namespace {

// A larger constant is taken to be a weight. Weights are left to the passes, which can often use them unfolded.
constexpr int64_t kMaxFoldedAtOnce = 4096;

bool is_small(const Type& type) { return product(type.shape).highest() <= kMaxFoldedAtOnce; }

}  // namespace

Values values_of(const Exprs& exprs) {
  Values values;
  for (const Expr& expr : exprs) values.push_back(expr.value());
  return values;
}

bool can_fold(const Op& op, const Values& inputs) {
  return !op.has(kImpure) && op.form() != Op::Form::kComposite &&
         std::all_of(inputs.begin(), inputs.end(), [](const Value* input) { return input->constant != nullptr; }) &&
         !op.reads_symbols();
}

Exprs Builder::exprs(const Values& values) {
  Exprs result;
  for (Value* value : values) result.push_back(expr(value));
  return result;
}

Exprs Builder::emit(const Op& op, const Exprs& inputs) {
  const Values values = values_of(inputs);
  for (const Value* value : values) {
    expect(value != nullptr, "{} lacks an input", op.name());
    expect(value->type.ranked || op.is(OpClass::kControl), "{} needs the rank of its input", op.name());
  }
  const Types input_types = types_of(values);
  // An op whose output size depends on data normally ends a segment. On constants it need not, so it is folded before
  // it makes any symbols.
  const bool folds = can_fold(op, values) && std::all_of(input_types.begin(), input_types.end(), is_small);
  if (folds && op.form() == Op::Form::kProduced) {
    Symbols unused;
    const Types types = op.infer(input_types, unused);
    if (std::none_of(types.begin(), types.end(), [](const Type& type) { return is_container(type.dtype); })) {
      return fold(op, values);
    }
  }

  Types types = op.infer(input_types, symbols());
  if (folds && op.form() != Op::Form::kProduced && std::all_of(types.begin(), types.end(), is_small)) {
    return fold(op, values);
  }
  if (types.size() == 1 && !op.has(kImpure)) {
    if (std::optional<Shape> entries = follow(op, values, types[0], symbols())) {
      return {size_values(std::move(*entries), evaluate(types[0].shape, {}), types[0].dtype)};
    }
  }
  return add(op, values, std::move(types));
}

Exprs Builder::add(const Op& op, const Values& inputs, Types types) {
  const bool binds_symbols = symbols().close_stage();
  for (Type& type : types) {
    for (Dim& size : type.shape) size = symbols().bounded(size);
  }
  Node& node = graph_.add_node(before_, op, inputs, std::move(types));
  node.binds_symbols = binds_symbols;
  return exprs(node.outputs);
}

Exprs Builder::fold(const Op& op, const Values& inputs) {
  std::vector<ConstantPtr> constants;
  for (const Value* input : inputs) constants.push_back(input->constant);
  Exprs results;
  for (ConstantPtr& result : Constant::fold(op, constants)) results.push_back(constant(std::move(result)));
  return results;
}

Expr Builder::constant(Tensor tensor) { return constant(std::make_shared<Constant>(std::move(tensor))); }

Expr Builder::constant(ConstantPtr constant) { return expr(graph_.add_constant(std::move(constant))); }

Expr Builder::size_values(Shape entries) {
  const auto count = static_cast<int64_t>(entries.size());
  return size_values(std::move(entries), {count});
}

Expr Builder::size_values(Shape entries, std::vector<int64_t> shape, DType dtype) {
  if (const auto numbers = constant_shape(entries)) return constant(Tensor::of(shape, *numbers).cast(dtype));
  return emit(SizeValues{dtype, std::move(shape), std::move(entries)}, {})[0];
}

Expr Builder::iota(Dim count) {
  symbols().require(is_at_most(0, count), "a range cannot have {} entries", {{count}});
  return emit(Iota{std::move(count)}, {})[0];
}

Shape Builder::read_sizes(Expr x) {
  expect(is_integer(x.dtype()) || x.dtype() == DType::kBool, "sizes must be integers, not {}", name_of(x.dtype()));
  if (x.value()->constant) {
    const Tensor sizes = read_constant(x).cast(DType::kInt64);
    return to_shape(sizes.values<int64_t>());
  }
  if (std::optional<Shape> entries = followed_entries(*x.value())) return *entries;
  if (const auto earlier = sizes_read_.find(x.value()); earlier != sizes_read_.end()) return earlier->second;

  const std::optional<int64_t> count = product(x.shape()).constant();
  if (!count || !is_small(x.type())) throw NeedsValue{x.value()};
  const Expr entries = cast(x, DType::kInt64);
  Shape sizes(*count);
  for (Dim& size : sizes) size = symbols().late(true);
  if (!sizes.empty()) emit(ReadSizes{sizes}, {entries});
  return sizes_read_[x.value()] = sizes;
}

Tensor Builder::read_constant(Expr x) {
  if (!x.value()->constant) throw NeedsValue{x.value()};
  return x.value()->constant->load();
}

}  // namespace cameo

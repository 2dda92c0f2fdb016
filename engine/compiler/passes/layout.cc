#include <algorithm>

#include "engine/compiler/passes/rules.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

using Order = std::vector<int>;

const Order* order_of(const Value* value) {
  const Transpose* transpose = value->made_by<Transpose>();
  return transpose ? &transpose->order : nullptr;
}

// Returns `value` as it would be upstream of a transpose by `order`.
Expr untransposed(Builder& b, Value* value, const Order& order) {
  if (order_of(value) && *order_of(value) == order) return b.expr(value->input(0));
  if (value->scalar() || value->type.rank() == 0) return b.expr(value);
  Shape shape = value->type.shape;
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  return transpose(reshape(b.expr(value), shape), inverse_order(order));
}

int64_t long_axes(const Value* value) {
  return std::count_if(value->type.shape.begin(), value->type.shape.end(), [](const Dim& size) { return size != 1; });
}

// Returns the order that all the large inputs are transposed by, if they agree. Constants and broadcast inputs can be
// rearranged to match it.
const Order* shared_order(const Node& node) {
  const Value* output = node.outputs[0];
  const Order* order = nullptr;
  for (const Value* input : node.inputs) {
    const bool is_smaller = input->type.rank() < output->type.rank() ||
                            (node.op.is(OpClass::kElementwise) && long_axes(input) < long_axes(output));
    if (input->constant || input->made_by<Broadcast>() || is_smaller) continue;
    if (!order_of(input) || (order && *order != *order_of(input))) return nullptr;
    order = order_of(input);
  }
  return order;
}

Patch sink_past_combination(Node& node, const Symbols&) {
  const Concat* concat = node.op.as<Concat>();
  const Order* order = concat || node.op.is(OpClass::kElementwise) ? shared_order(node) : nullptr;
  if (!order) return {};
  return {[=, &node](Builder& b) {
    Exprs inputs;
    for (Value* input : node.inputs) inputs.push_back(untransposed(b, input, *order));
    return transpose(emit(concat ? Concat{(*order)[concat->axis]} : node.op, inputs), *order);
  }};
}

// Returns the same op on the axes as they were before a transpose, if the op keeps the rank.
std::optional<Op> on_source_axes(const Node& node, const Order& order) {
  if (const Slice* slice = node.op.as<Slice>())
    return Slice{order[slice->axis], slice->start, slice->count, slice->step};
  if (const Gather* gather = node.op.as<Gather>(); gather && node.inputs[1]->type.rank() == 1) {
    return Gather{order[gather->axis]};
  }
  if (const Reduce* reduce = node.op.as<Reduce>()) {
    Order axes = permuted(order, reduce->axes);
    std::sort(axes.begin(), axes.end());
    return Reduce{reduce->fn, axes};
  }
  return std::nullopt;
}

Patch sink_past_axis_op(Node& node, const Symbols&) {
  const Order* order = node.inputs.empty() ? nullptr : order_of(node.inputs[0]);
  const std::optional<Op> op = order ? on_source_axes(node, *order) : std::nullopt;
  if (!op) return {};
  return {[=, &node](Builder& b) {
    Exprs inputs = b.exprs(node.inputs);
    inputs[0] = b.expr(node.inputs[0]->input(0));
    return transpose(emit(*op, inputs), *order);
  }};
}

}  // namespace

Rules layout_rules() { return {{"sink transpose", sink_past_combination}, {"sink transpose", sink_past_axis_op}}; }

}  // namespace cameo

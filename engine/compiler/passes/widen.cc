// A 16-bit float may stay in float32 from one step of arithmetic to the next, which only makes it more accurate. That
// is safe as long as nothing can tell. So a value is rounded if it is compared, truncated or cast, or leaves for a
// subgraph or an output; and then all its readers get it rounded, so that they never disagree about it.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "engine/compiler/passes/rules.h"
#include "ops/composites/quantized.h"
#include "ops/primitives/contraction.h"

namespace cameo {
namespace {

bool is_half(const Value* value) {
  return value->type.dtype == DType::kFloat16 || value->type.dtype == DType::kBfloat16;
}

// Returns whether the op means the same in a wider float. A cast to a half float must round, so it stays.
bool can_widen(const Node& node) {
  if (node.outputs.size() != 1 || node.binds_symbols || node.op.has(kImpure)) return false;
  if (node.op.as<Cast>()) return !is_half(node.outputs[0]) && node.outputs[0]->type.dtype != DType::kString;
  return !node.op.is(OpClass::kOpaque) && !node.op.is(OpClass::kControl);
}

bool only_moves(const Op& op) { return op.is(OpClass::kView) || op.is(OpClass::kGather); }

// Returns whether each element of the result is an element of an input, except perhaps for its sign.
bool only_picks(const Op& op) {
  if (const Unary* unary = op.as<Unary>()) return unary->fn == UnaryFn::kNeg || unary->fn == UnaryFn::kAbs;
  if (const Binary* binary = op.as<Binary>()) return binary->fn == BinaryFn::kMax || binary->fn == BinaryFn::kMin;
  if (const Reduce* reduce = op.as<Reduce>()) return reduce->fn == ReduceFn::kMax || reduce->fn == ReduceFn::kMin;
  if (const Pool* pool = op.as<Pool>()) return pool->fn == PoolFn::kMax;
  return only_moves(op) || op.as<Select>();
}

// Rounding neither makes nor hides a NaN. Attention is often exported with this test, and is still fused around it.
bool tests_only_for_nan(const Node& node) {
  const auto compares_with_itself = [](const Node* reader) {
    return reader->op == Binary{BinaryFn::kEqual} && reader->inputs[0] == reader->inputs[1];
  };
  const Value& result = *node.outputs[0];
  return result.type.dtype == DType::kFloat32 && !result.is_output &&
         std::ranges::all_of(result.readers, compares_with_itself);
}

// Returns whether the node's result could differ by more than a rounding error if its inputs were not rounded.
bool needs_rounded_inputs(const Node& node) {
  using enum UnaryFn;
  if (!can_widen(node)) return true;
  if (!is_half(node.outputs[0])) return !tests_only_for_nan(node);
  if (const Unary* unary = node.op.as<Unary>()) {
    return unary->fn == kSign || unary->fn == kFloor || unary->fn == kCeil || unary->fn == kRound;
  }
  const Binary* binary = node.op.as<Binary>();
  return binary && (binary->fn == BinaryFn::kMod || binary->fn == BinaryFn::kFmod);
}

std::unordered_set<const Value*> values_to_round(const Graph& graph) {
  std::unordered_set<const Value*> rounded(graph.outputs().begin(), graph.outputs().end());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    checkpoint(100);
    if (node->erased || std::ranges::none_of(node->inputs, is_half)) continue;
    if (needs_rounded_inputs(*node) || (only_picks(node->op) && rounded.contains(node->outputs[0]))) {
      rounded.insert(node->inputs.begin(), node->inputs.end());
    }
  }
  return rounded;
}

Expr in_float32(const Node& node, Exprs inputs) {
  if (node.op.as<Cast>() && node.outputs[0]->type.dtype == DType::kFloat32) return inputs[0];
  if (node.op.as<Quantize>()) {
    // Quantize rounds its quotient to a 16-bit float too, before it rounds that to an integer.
    inputs[0] = widened(cast(inputs[0] / inputs[1], node.inputs[0]->type.dtype));
    inputs[1] = inputs[0].scalar(1);
  }
  return emit(node.op, inputs);
}

}  // namespace

void widen_half_floats(Graph& graph) {
  const std::unordered_set<const Value*> rounded = values_to_round(graph);
  std::unordered_map<const Value*, Value*> wide;
  for (Node& node : graph.nodes()) {
    checkpoint(100);
    if (node.erased || !can_widen(node) || std::ranges::none_of(node.inputs, is_half)) continue;
    Value* old = node.outputs[0];
    // An op that only moves data is widened only if one of its inputs has been widened already.
    const auto is_wide = [&](const Value* input) { return wide.contains(input); };
    if (only_moves(node.op) && (rounded.contains(old) || std::ranges::none_of(node.inputs, is_wide))) continue;

    Builder builder(graph, node.position);
    graph.symbols().set_origin(node.origin);
    Exprs inputs = builder.exprs(node.inputs);
    for (Expr& input : inputs) {
      if (!is_half(input.value())) continue;
      Value*& twin = wide[input.value()];
      if (!twin) twin = cast(input, DType::kFloat32).value();
      input = builder.expr(twin);
    }
    const Expr result = in_float32(node, inputs);
    Value* narrowed = cast(result, old->type.dtype).value();
    const bool may_stay_wide = !rounded.contains(old) || only_picks(node.op);
    if (is_half(old) && result.dtype() == DType::kFloat32 && may_stay_wide) wide[narrowed] = result.value();
    graph.replace(old, narrowed);
  }
  graph.sweep();
}

}  // namespace cameo

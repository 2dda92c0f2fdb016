#include <algorithm>
#include <unordered_map>

#include "engine/passes/rules.h"
#include "ops/primitives/movement.h"

namespace cameo {
namespace {

bool is_half(const Value* value) {
  return value->type.dtype == DType::kFloat16 || value->type.dtype == DType::kBfloat16;
}

// Whether the op means the same in a wider float. A cast to a half float must round, so it stays.
bool can_widen(const Node& node) {
  if (node.outputs.size() != 1 || node.binds_symbols || node.op.has(kImpure)) return false;
  if (node.op.as<Cast>()) return !is_half(node.outputs[0]) && node.outputs[0]->type.dtype != DType::kString;
  return !node.op.is(OpClass::kOpaque) && !node.op.is(OpClass::kControl);
}

}  // namespace

void widen_half_floats(Graph& graph) {
  std::unordered_map<const Value*, Value*> wide;
  for (Node& node : graph.nodes()) {
    if (node.erased || !can_widen(node) || std::none_of(node.inputs.begin(), node.inputs.end(), is_half)) continue;
    // Data that is only moved is widened only if that has been done already.
    const auto is_wide = [&](const Value* input) { return wide.contains(input); };
    const bool computes = !node.op.is(OpClass::kView) && !node.op.is(OpClass::kGather);
    if (!computes && std::none_of(node.inputs.begin(), node.inputs.end(), is_wide)) continue;

    Builder builder(graph, node.position);
    graph.symbols().set_origin(node.origin);
    Exprs inputs = builder.exprs(node.inputs);
    for (Expr& input : inputs) {
      if (!is_half(input.value())) continue;
      Value*& twin = wide[input.value()];
      if (!twin) twin = cast(input, DType::kFloat32).value();
      input = builder.expr(twin);
    }
    Value* old = node.outputs[0];
    const Expr result = node.op.as<Cast>() && old->type.dtype == DType::kFloat32 ? inputs[0] : emit(node.op, inputs);
    Value* narrowed = cast(result, old->type.dtype).value();
    if (is_half(old) && result.dtype() == DType::kFloat32) wide[narrowed] = result.value();
    graph.replace(old, narrowed);
  }
  graph.sweep();
}

}  // namespace cameo

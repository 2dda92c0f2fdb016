#include <algorithm>

#include "engine/compiler/passes/rules.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

// A matrix product can pack its weights from either orientation. Folding their transpose would only make a second copy.
bool folds_into_packing(const Node& node) {
  const Value* result = node.outputs[0];
  return node.op.as<Transpose>() && result->type.rank() == 2 && result->type.dtype == DType::kFloat32 &&
         !result->is_output && std::all_of(result->readers.begin(), result->readers.end(), [&](const Node* reader) {
           return reader->op.as<MatMul>() && reader->inputs[0] != result;
         });
}

Patch fold_constants(Node& node, const Symbols&) {
  if (!can_fold(node.op, node.inputs) || !is_plain(node.outputs[0]->type.dtype) || folds_into_packing(node)) return {};
  // A result far larger than its inputs is cheaper to compute than to keep.
  constexpr int64_t kAlwaysKept = 1 << 18;
  int64_t given = 0;
  for (const Value* input : node.inputs) given += input->constant->size();
  const int64_t size = product(node.outputs[0]->type.shape).highest();
  if (size > (node.op.as<Broadcast>() ? given : std::max(kAlwaysKept, 8 * given))) return {};
  return {[&node](Builder& b) { return b.fold(node.op, node.inputs)[0]; }};
}

// Expands a composite whose inputs are all constants, so that weights which are stored quantized become constants in
// time to be packed. A layer is left alone, because it was made from a product that did not fold, and would only be
// made again.
Patch expand_on_constants(Node& node, const Symbols&) {
  const auto is_constant = [](const Value* input) { return input->constant != nullptr; };
  if (node.op.form() != Op::Form::kComposite || node.op.is(OpClass::kContraction)) return {};
  if (!std::ranges::all_of(node.inputs, is_constant)) return {};
  return {[&node](Builder& b) {
    Exprs results;
    node.op.expand(b.exprs(node.inputs), results);
    return results[0];
  }};
}

}  // namespace

Rules folding_rules() { return {{"fold constants", fold_constants}, {"fold constants", expand_on_constants}}; }

}  // namespace cameo

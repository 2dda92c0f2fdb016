#include <algorithm>
#include <unordered_map>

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

void merge_duplicates(Graph& graph) {
  constexpr int64_t kComparedByValue = 64;
  std::unordered_map<std::string, Value*> constants;
  std::unordered_map<std::string, Node*> nodes;
  for (Node& node : graph.nodes()) {
    checkpoint(1000);
    if (node.erased || node.op.has(kImpure) || node.binds_symbols) continue;
    std::string key = node.op.to_string();
    for (int i = 0; i < node.inputs.size(); ++i) {
      checkpoint(300);
      if (const ConstantPtr& constant = node.inputs[i]->constant) {
        std::string identity = describe(constant);
        if (constant->size() <= kComparedByValue && is_plain(constant->dtype())) {
          const Tensor tensor = constant->load();
          identity =
              to_string(Type::of(tensor)).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
        }
        graph.set_input(node, i, constants.try_emplace(identity, node.inputs[i]).first->second);
      }
      key += " " + std::to_string(node.inputs[i]->id);
    }
    const auto [first, is_new] = nodes.try_emplace(key, &node);
    for (size_t i = 0; !is_new && i < node.outputs.size(); ++i)
      graph.replace(node.outputs[i], first->second->outputs[i]);
  }
  graph.sweep();
}

}  // namespace cameo

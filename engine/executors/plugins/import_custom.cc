#include "engine/executors/plugins/import_custom.h"

#include "engine/compiler/onnx/operation.h"
#include "engine/executors/plugins/custom_op.h"
#include "engine/executors/plugins/registry.h"

namespace cameo::onnx {

std::optional<Extensions::CustomOperator> find_custom(const NodeDef& node) {
  const cameo_operator* found = find_custom_operator(node.domain, node.op);
  if (!found) return std::nullopt;
  return {{found->newest_opset, found->attributes ? found->attributes : ""}};
}

Exprs lower_custom(const NodeDef& node, const Operation& operation) {
  PublicOp shown{.name = node.op, .domain = node.domain, .opset = node.opset};
  for (const Attribute& written : node.attributes) {
    if (!operation.has(written.name)) continue;
    const Attribute& attribute = operation.attribute(written.name);
    if (attribute.tensor || attribute.graph || attribute.type) {
      fail(ErrorCode::kUnsupported, "a plug-in's attributes are numbers and text, and '{}' is neither", written.name);
    }
    shown.settings.push_back(
        {written.name, attribute.ints, {attribute.floats.begin(), attribute.floats.end()}, attribute.strings});
  }
  Exprs inputs;
  Tensors constants;
  for (int i = 0; i < operation.input_count(); ++i) {
    if (const Expr input = operation.optional(i)) {
      inputs.push_back(input);
      constants.push_back(shown_elements(*input.value()));
    } else {
      shown.gaps.push_back(i);
    }
  }
  const auto op = std::make_shared<const PublicOp>(std::move(shown));
  return operation.builder().emit(
      CustomOp{find_custom_operator(node.domain, node.op), op, operation.output_count(), constants}, inputs);
}

}  // namespace cameo::onnx

#include "engine/compiler/onnx/operator_table.h"

#include <map>

#include "engine/compiler/onnx/file/syntax.h"

namespace cameo::onnx {

// Each is defined by one file in operators/.
Family activation_operators();
Family attention_operators();
Family constant_operators();
Family control_operators();
Family convolution_operators();
Family gguf_operators();
Family indexing_operators();
Family linear_algebra_operators();
Family loss_operators();
Family math_operators();
Family normalization_operators();
Family packing_operators();
Family pooling_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family resize_operators();
Family sequence_operators();
Family shape_operators();
Family signal_operators();
Family slicing_operators();
Family text_operators();
Family vision_operators();
Family preview_operators();
Family quantization_operators();
Family tree_operators();
Family linear_model_operators();
Family feature_operators();
Family fused_layer_operators();
Family fused_attention_operators();
Family expert_operators();
Family integer_layer_operators();
Family block_quantized_operators();
Family tokenizer_operators();

std::span<const Family> families() {
  // clang-format off
  static const Family kFamilies[] = {
      math_operators(),
      activation_operators(),
      reduction_operators(),
      linear_algebra_operators(),
      convolution_operators(),
      pooling_operators(),
      normalization_operators(),
      attention_operators(),
      recurrent_operators(),
      constant_operators(),
      shape_operators(),
      slicing_operators(),
      indexing_operators(),
      resize_operators(),
      vision_operators(),
      signal_operators(),
      text_operators(),
      random_operators(),
      loss_operators(),
      packing_operators(),
      gguf_operators(),
      control_operators(),
      sequence_operators(),
      quantization_operators(),
      preview_operators(),
      tree_operators(),
      linear_model_operators(),
      feature_operators(),
      fused_layer_operators(),
      fused_attention_operators(),
      expert_operators(),
      integer_layer_operators(),
      block_quantized_operators(),
      tokenizer_operators(),
  };
  // clang-format on
  return kFamilies;
}

int64_t newest_opset(std::string_view domain) {
  if (domain.empty()) return kNewestOpset;
  if (domain == "ai.onnx.ml") return 5;
  return domain == "com.microsoft" || domain == "ai.onnx.preview" ? 1 : 0;
}

const Operator* find_operator(const NodeDef& node) {
  static const auto kByName = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> table;
    for (const Family& family : families()) {
      for (const Operator& op : family.operators) table[{op.name, family.domain}] = &op;
    }
    return table;
  }();
  const auto found = kByName.find({node.op, node.domain});
  return found == kByName.end() ? nullptr : found->second;
}

}  // namespace cameo::onnx

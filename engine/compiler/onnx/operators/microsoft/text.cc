// Text pipelines that are exported from scikit-learn start with this operator.

#include "ops/text/text.h"

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

Expr tokenizer(const Operation& node) {
  const Expr x = node[0];
  expect(x.rank() == 1 || x.rank() == 2, "the input must have rank 1 or 2");
  const std::vector<std::string>& separators = node.texts("separators");
  const std::string expression(node.text("tokenexp", ""));
  expect(separators.empty() != expression.empty(), "there must be either 'separators' or 'tokenexp'");

  // If the input holds no strings at all, the result has no new axis.
  const Dim count = product(x.shape());
  if (count.stage() == 0 && !node.symbols().assume(is_less(0, count)) && node.fixed(count) == 0) {
    return reshape(x, joined(sub_shape(x.shape(), 0, x.rank() - 1), {0}));
  }

  Tokenize op{.shortest = node.positive("mincharnum"),
              .marks_ends = node.integer("mark") != 0,
              .padding = std::string(node.text("pad_value"))};
  if (expression == "." || separators == std::vector<std::string>{""}) {
    expect(op.shortest == 1, "'mincharnum' must be 1 where each character is a token");
    op.token = Tokenize::compile("(?s).");
  } else if (separators.empty()) {
    op.token = Tokenize::compile(expression);
  } else {
    for (const std::string& separator : separators) op.separators.push_back(Tokenize::compile(separator));
  }
  return emit(op, {x});
}

constexpr Operator kOperators[] = {
    {"Tokenizer", tokenizer, "mark mincharnum pad_value separators tokenexp"},
};

}  // namespace

Family tokenizer_operators() { return {"Text", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx

#include "ops/op.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {

std::string describe_number(double value) { return fmt::format("{}", value); }

std::string describe_address(const void* address) { return fmt::format("{}", address); }

Tensors run_op(const Op& op, const Tensors& inputs) {
  Symbols symbols;
  Types input_types;
  for (const Tensor& input : inputs) input_types.push_back(Type::of(input));
  const Types types = op.infer(input_types, symbols);
  if (op.form() == Op::Form::kProduced) return op.produce(inputs);

  Tensors outputs;
  for (const Type& type : types) outputs.emplace_back(type.dtype, evaluate(type.shape, {}));
  if (std::all_of(outputs.begin(), outputs.end(), [](const Tensor& output) { return output.size() == 0; })) {
    return outputs;
  }

  std::vector<PerAxis> strides(inputs.size() + outputs.size());
  std::vector<View> views;
  for (const Tensor& tensor : inputs) views.push_back(view_of(tensor, strides[views.size()]));
  for (const Tensor& tensor : outputs) views.push_back(view_of(tensor, strides[views.size()]));
  if (op.form() == Op::Form::kView) {
    const Shape& shape = input_types[0].shape;
    const Layout layout = *op.view(shape, {dense_strides(shape), 0});
    copy({types[0].dtype, views[0].at(layout.offset.evaluate({})), views[1].shape, evaluate(layout.strides, {})},
         views[1]);
  } else {
    op.evaluate({std::span(views).first(inputs.size()), std::span(views).subspan(inputs.size())});
  }
  return outputs;
}

}  // namespace cameo

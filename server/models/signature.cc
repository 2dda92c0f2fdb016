#include "server/models/signature.h"

#include <algorithm>

#include "proto/tensors.h"
#include "server/core/fail.h"
#include "server/core/text.h"
#include "server/models/classification.h"

namespace cameo::server {
namespace {

using Origin = TensorSpec::Origin;
using Shape = std::vector<int64_t>;

const TensorSpec& find(const std::vector<TensorSpec>& specs, std::string_view kind, const std::string& name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found != specs.end()) return *found;

  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) {
    if (spec.origin != Origin::kHidden) names.push_back(spec.name);
  }
  reject("unexpected inference {} '{}'; the {}s are: {}", kind, name, kind, join(names));
}

bool matches(const Shape& shape, const Shape& pattern) {
  return std::ranges::equal(shape, pattern, [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

// The open axes of `to` take the sizes of the open axes of `from`, in order.
Tensor reshaped(const Tensor& tensor, const Shape& from, Shape to) {
  auto open = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] < 0) *(open = std::find(open, to.end(), -1)) = tensor.shape()[axis];
  }
  return tensor.reshaped(std::move(to));
}

void conform(const TensorSpec& spec, Tensor& tensor) {
  if (tensor.dtype() != spec.dtype) {
    reject("input '{}' is {}, but the model takes {}", spec.name, proto::datatype_name(tensor.dtype()),
           proto::datatype_name(spec.dtype));
  }
  if (spec.origin == Origin::kConfig && !matches(tensor.shape(), spec.shape)) {
    reject("input '{}' has shape {}, but the model takes {}", spec.name, cameo::to_string(tensor.shape()),
           cameo::to_string(spec.shape));
  }
  if (spec.model_shape) tensor = reshaped(tensor, spec.shape, *spec.model_shape);

  // Clients of Triton send a scalar as one element.
  if (spec.origin == Origin::kFile && spec.shape.empty() && tensor.shape() == Shape{1}) tensor = tensor.reshaped({});
}

NamedTensor dress(const Tensor& bytes, const std::vector<TensorSpec>& inputs, bool has_rows) {
  if (std::ranges::count(inputs, false, &TensorSpec::optional) != 1) {
    reject("a request with no JSON suits only a model with one input");
  }
  const TensorSpec& spec = *std::ranges::find(inputs, false, &TensorSpec::optional);
  Shape shape = spec.shape;
  if (spec.dtype == DType::kString) {
    return {spec.name, Tensor::of<std::string>(Shape(shape.size(), 1), {std::string(proto::bytes_of(bytes))})};
  }
  if (!shape.empty() && (has_rows || (shape[0] < 0 && std::ranges::count(shape, -1) > 1))) shape[0] = 1;
  if (std::ranges::count(shape, -1) > 1) reject("a request with no JSON cannot size several axes of '{}'", spec.name);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = bytes.size() / std::max<int64_t>(element_count(shape) * size_of(spec.dtype), 1);
  }
  return {spec.name, proto::from_raw(spec.dtype, shape, proto::bytes_of(bytes), bytes.owner())};
}

bool has_input(const Inference& inference, const std::string& name) {
  return std::ranges::count(inference.inputs, name, &NamedTensor::name) > 0;
}

// State stays with the server unless the client carries it.
bool is_sent_by_default(const TensorSpec& output, const Inference& inference) {
  return output.feeds.empty() || !inference.sequence || has_input(inference, output.feeds);
}

}  // namespace

void Signature::accept(Inference& inference) const {
  if (inference.bare_input) inference.inputs = {dress(inference.bare_input, inputs, max_batch_size > 0)};

  std::optional<int64_t> rows;
  for (auto input = inference.inputs.begin(); input != inference.inputs.end(); ++input) {
    const TensorSpec& spec = find(inputs, "input", input->name);
    if (std::ranges::count(inference.inputs.begin(), input, spec.name, &NamedTensor::name) > 0) {
      reject("input '{}' is given twice", spec.name);
    }
    conform(spec, input->tensor);
    if (max_batch_size == 0 || spec.origin == Origin::kHidden) continue;

    const int64_t size = input->tensor.rank() > 0 ? input->tensor.shape()[0] : 0;
    if (size < 1 || size > max_batch_size) {
      reject("input '{}' has a batch size of {}, but it must be from 1 to {}", spec.name, size, max_batch_size);
    }
    if (size != rows.value_or(size)) {
      reject("input '{}' has a batch size of {}, but the inputs before it have {}", spec.name, size, *rows);
    }
    rows = size;
  }
  inference.rows = rows.value_or(1);

  for (const TensorSpec& spec : inputs) {
    if (!spec.optional && !has_input(inference, spec.name)) reject("input '{}' is missing", spec.name);
  }

  if (inference.requested.empty()) {
    for (const TensorSpec& spec : outputs) {
      if (is_sent_by_default(spec, inference)) inference.requested.push_back({spec.name});
    }
  }
  for (const RequestedOutput& output : inference.requested) {
    const TensorSpec& spec = find(outputs, "output", output.name);
    if (std::ranges::count(inference.wanted, spec.name) > 0) reject("output '{}' is asked for twice", spec.name);
    if (output.classes > 0 && !is_float(spec.dtype) && !is_integer(spec.dtype)) {
      reject("output '{}' is {}, and classification needs numbers", spec.name, proto::datatype_name(spec.dtype));
    }
    inference.wanted.push_back(spec.name);
  }
}

void Signature::present(Tensor tensor, RequestedOutput& output) const {
  const TensorSpec& spec = find(outputs, "output", output.name);
  if (spec.model_shape) {
    if (!matches(tensor.shape(), *spec.model_shape)) {
      fail(ErrorCode::kInvalidModel, "output '{}' has shape {}, but the config's reshape says {}", spec.name,
           cameo::to_string(tensor.shape()), cameo::to_string(*spec.model_shape));
    }
    tensor = reshaped(tensor, *spec.model_shape, spec.shape);
  }
  if (output.classes > 0) {
    // With no config there is no batch axis, yet an open first axis surely is one.
    const bool has_rows =
        max_batch_size > 0 || (spec.origin == Origin::kFile && spec.shape.size() > 1 && spec.shape[0] < 0);
    tensor = classify(tensor, output.classes, has_rows && tensor.rank() > 0, spec.labels);
  }
  output.tensor = std::move(tensor);
}

}  // namespace cameo::server

#include "server/models/signature.h"

#include <algorithm>

#include "proto/tensors.h"
#include "server/models/classification.h"
#include "server/models/shapes.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

using Origin = TensorSpec::Origin;
using Form = TensorSpec::Form;

const TensorSpec& find(const TensorSpecs& specs, std::string_view kind, const std::string& name) {
  if (const TensorSpec* found = specs.find(name)) return *found;

  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) {
    if (spec.origin != Origin::kHidden) names.push_back(spec.name);
  }
  reject("unexpected inference {} '{}'; the {}s are: {}", kind, name, kind, join(names));
}

void check_declared(const TensorSpec& spec, const Tensor& tensor) {
  if (tensor.dtype() != spec.dtype) {
    reject("input '{}' is {}, but the model takes {}", spec.name, proto::datatype_name(tensor.dtype()),
           proto::datatype_name(spec.dtype));
  }
  if (spec.origin == Origin::kConfig && !matches(tensor.shape(), spec.shape)) {
    reject("input '{}' has shape {}, but the model takes {}", spec.name, cameo::to_string(tensor.shape()),
           cameo::to_string(spec.shape));
  }
}

// Triton's clients send a scalar as one element, or as one element for each row if the model has a batch axis.
bool is_scalar_as_sent(const TensorSpec& spec, const Shape& shape, bool has_rows) {
  return spec.form == Form::kScalar && (spec.origin == Origin::kConfig || shape == Shape{1} ||
                                        (has_rows && (matches(shape, {-1}) || matches(shape, {-1, 1}))));
}

Tensor as_the_model_takes(const TensorSpec& spec, const Tensor& tensor, bool has_rows) {
  if (spec.form == Form::kRagged) return tensor.reshaped({tensor.size()});
  if (!is_scalar_as_sent(spec, tensor.shape(), has_rows)) return tensor;
  return naming("input", spec.name, [&] { return common_value(tensor); });
}

NamedTensor input_from_raw(const Tensor& bytes, const TensorSpecs& inputs, bool has_rows) {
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

// Maps the name of each input of a request to its shape. The keys are views of the names in the specs.
using InputShapes = std::unordered_map<std::string_view, Shape>;

// An output that is sequence state stays on the server, unless the client sent the matching input itself.
bool is_sent_by_default(const TensorSpec& output, const Inference& inference, const InputShapes& given) {
  return output.feeds.empty() || !inference.sequence || given.contains(output.feeds);
}

// Checks each input, applies the config's reshape, and counts the rows.
InputShapes check_inputs(const ModelSignature& signature, Inference& inference) {
  std::optional<int64_t> rows;
  InputShapes given;
  for (auto& [name, tensor] : inference.inputs) {
    const TensorSpec& spec = find(signature.inputs, "input", name);
    if (given.contains(spec.name)) reject("input '{}' is given twice", spec.name);
    if (inference.is_part && spec.form != Form::kUnranked) tensor = with_batch_axis_as_in(tensor, spec.shape);
    check_declared(spec, tensor);
    if (spec.model_shape) tensor = reshaped(tensor, spec.shape, *spec.model_shape);
    given.emplace(spec.name, tensor.shape());
    if (signature.max_batch_size == 0 || spec.origin == Origin::kHidden || spec.shape.empty()) continue;

    const int64_t size = tensor.rank() > 0 ? tensor.shape()[0] : 0;
    if (size < 1 || size > signature.max_batch_size) {
      reject("input '{}' has a batch size of {}, but it must be from 1 to {}", spec.name, size,
             signature.max_batch_size);
    }
    if (size != rows.value_or(size)) {
      reject("input '{}' has a batch size of {}, but the inputs before it have {}", spec.name, size, *rows);
    }
    rows = size;
  }
  inference.rows = rows.value_or(1);

  for (const TensorSpec& spec : signature.inputs) {
    if (spec.optional || given.contains(spec.name)) continue;
    reject("input '{}' is missing{}", spec.name,
           inference.sequence && !inference.state
               ? "; this model keeps no state, so if it is state, declare it in the config's sequence_batching"
               : "");
  }
  return given;
}

const Shape& shape_of_input(const InputShapes& given, const std::string& name) {
  const auto input = given.find(name);
  if (input == given.end()) reject("input '{}' is missing", name);
  return input->second;
}

Shape scattered_shape(const TensorSpec& spec, const InputShapes& given) {
  const Shape& source = shape_of_input(given, spec.shaped_like);
  Shape shape = spec.shape;
  for (size_t axis = 0; axis < std::min(shape.size(), source.size()); ++axis) {
    if (shape[axis] < 0) shape[axis] = source[axis];
  }
  return shape;
}

void choose_outputs(const TensorSpecs& outputs, const InputShapes& given, Inference& inference) {
  if (inference.requested.empty()) {
    for (const TensorSpec& spec : outputs) {
      if (is_sent_by_default(spec, inference, given)) inference.requested.push_back({spec.name});
    }
  }
  std::vector<bool> is_wanted(outputs.size());
  for (RequestedOutput& output : inference.requested) {
    const TensorSpec& spec = find(outputs, "output", output.name);
    const auto position = &spec - &*outputs.begin();
    if (is_wanted[position]) reject("output '{}' is asked for twice", spec.name);
    is_wanted[position] = true;
    if (output.classes > 0 && !is_float(spec.dtype) && !is_integer(spec.dtype)) {
      reject("output '{}' is {}, and classification needs numbers", spec.name, proto::datatype_name(spec.dtype));
    }
    if (!spec.shaped_like.empty()) output.scattered_shape = scattered_shape(spec, given);
    inference.wanted.push_back(spec.name);
  }
}

Tensor as_declared(const TensorSpec& spec, const RequestedOutput& output, std::optional<int64_t> rows) {
  const Tensor& tensor = output.tensor;
  const auto mismatch = [&](std::string_view setting, const Shape& shape) {
    return Error(ErrorCode::kInvalidModel,
                 fmt::format("it has shape {}, but the config's {} says {}", cameo::to_string(tensor.shape()), setting,
                             cameo::to_string(shape)));
  };
  if (const std::optional<Shape>& shape = output.scattered_shape) {
    if (std::ranges::count(*shape, -1) > 0 || element_count(*shape) != tensor.size()) {
      throw mismatch("batch_output", *shape);
    }
    return tensor.reshaped(*shape);
  }
  if (Shape ones(spec.shape.size(), 1);
      tensor.rank() == 0 && spec.origin == Origin::kConfig && matches(ones, spec.shape)) {
    if (rows) ones[0] = *rows;
    return repeated(tensor, ones);
  }
  if (!spec.model_shape) return tensor;
  if (!matches(tensor.shape(), *spec.model_shape)) throw mismatch("reshape", *spec.model_shape);
  return reshaped(tensor, *spec.model_shape, spec.shape);
}

// The protocol has no place for labels, so a client that asks gets them as a further output, NAME.labels.
void append_labels(const TensorSpecs& outputs, std::vector<RequestedOutput>& answers) {
  for (size_t i = 0, count = answers.size(); i < count; ++i) {
    const Labels labels = answers[i].labels;
    std::string name = answers[i].name + ".labels";
    if (!labels || answers[i].classes > 0 || answers[i].tensor.rank() == 0 || outputs.find(name)) continue;
    const int64_t classes = answers[i].tensor.shape().back();
    if (!labels_fit(*labels, classes)) continue;
    const Tensor texts = Tensor::of({classes}, std::vector(labels->begin(), labels->begin() + classes));
    answers.push_back({.name = std::move(name), .tensor = texts});
  }
}

}  // namespace

void ModelSignature::accept(Inference& inference) const {
  const bool has_rows = max_batch_size > 0;
  if (inference.bare_input) inference.inputs = {input_from_raw(inference.bare_input, inputs, has_rows)};
  InputShapes given = check_inputs(*this, inference);
  choose_outputs(outputs, given, inference);

  for (const BatchInput& made : batch_inputs) {
    if (given.contains(made.name)) reject("input '{}' is set by the server", made.name);
    inference.inputs.push_back({made.name, made.value_for(shape_of_input(given, made.source), has_rows)});
    given.emplace(made.name, inference.inputs.back().tensor.shape());
  }
  for (NamedTensor& input : inference.inputs) {
    input.tensor = as_the_model_takes(find(inputs, "input", input.name), input.tensor, has_rows);
  }
}

void ModelSignature::present(Inference& inference) const {
  for (RequestedOutput& output : inference.requested) {
    const TensorSpec& spec = find(outputs, "output", output.name);
    naming("output", spec.name, [&] {
      output.tensor = as_declared(spec, output, max_batch_size > 0 ? std::optional(inference.rows) : std::nullopt);
      if (spec.labels) output.labels = spec.labels;
      if (output.classes == 0) return;
      // A model with no config declares no batch axis, but an open first axis is taken to be one.
      const bool has_rows =
          max_batch_size > 0 || (spec.origin == Origin::kFile && spec.shape.size() > 1 && spec.shape[0] < 0);
      output.tensor =
          classify(output.tensor, output.classes, has_rows && output.tensor.rank() > 0, output.labels.get());
    });
  }
  if (inference.parameters && inference.parameters->flag("cameo_labels") == true) {
    append_labels(outputs, inference.requested);
  }
}

}  // namespace cameo::server

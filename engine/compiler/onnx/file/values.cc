// This file reads and writes input and output values as ONNX messages, with the field numbers of onnx-data.proto.

#include <fmt/core.h>

#include <algorithm>

#include "cameo/error.h"
#include "cameo/onnx_values.h"
#include "engine/compiler/onnx/file/stored_tensor.h"
#include "engine/compiler/onnx/file/wire.h"
#include "ops/tensors/convert.h"

namespace cameo {
namespace onnx {
namespace {

// Sequences and optionals are laid out alike: a kind, and the elements in the field of that number plus 2.
enum Kind { kTensor = 1, kSparseTensor = 2, kSequence = 3, kMap = 4, kOptional = 5 };
constexpr int kFieldOffset = 2;

Kind kind_of(DType dtype) {
  if (!is_container(dtype)) return kTensor;
  return dtype == DType::kSequence ? kSequence : dtype == DType::kMap ? kMap : kOptional;
}

Tensor container(DType dtype, const std::vector<Tensor>& elements) {
  Tensor result(dtype, {std::ssize(elements)});
  std::copy(elements.begin(), elements.end(), result.values<Tensor>().begin());
  return result;
}

Tensor parse_value(Message message, int kind);

Tensor parse_list(Message message, DType dtype) {
  std::vector<Tensor> elements;
  while (const int field = message.next()) {
    const int kind = field - kFieldOffset;
    if (kind >= kTensor && kind <= kOptional) elements.push_back(parse_value(message.message(), kind));
  }
  if (dtype == DType::kOptional && elements.size() > 1) {
    throw Error(ErrorCode::kInvalidInput, fmt::format("an optional holds {} values", elements.size()));
  }
  return container(dtype, elements);
}

// A file keeps a map's values as a sequence of scalars, and cameo as one tensor.
Tensor parse_map(Message message) {
  DType key_type = DType::kInt64;
  std::vector<int64_t> numbers;
  std::vector<std::string> strings;
  Tensor scalars(DType::kSequence, {0});
  while (const int field = message.next()) {
    if (field == 2) key_type = dtype_from_number(message.integer());
    if (field == 3) message.append_integers(numbers);
    if (field == 4) strings.push_back(message.text());
    if (field == 5) scalars = parse_list(message.message(), DType::kSequence);
  }
  const Tensor keys = key_type == DType::kString ? Tensor::of({std::ssize(strings)}, strings)
                                                 : Tensor::of({std::ssize(numbers)}, numbers).cast(key_type);
  const auto items = scalars.values<Tensor>();
  if (items.size() != keys.size() || !std::all_of(items.begin(), items.end(), [](auto& x) { return x.size() == 1; })) {
    throw Error(ErrorCode::kInvalidInput, "a map must hold one scalar for each of its keys");
  }
  Tensor values(items.empty() ? DType::kFloat32 : items[0].dtype(), {keys.size()});
  for (size_t i = 0; i < items.size(); ++i) {
    convert(items[i].dtype(), items[i].data(), values.dtype(), values.data() + i * size_of(values.dtype()), 1);
  }
  return container(DType::kMap, {keys, values});
}

Tensor parse_value(Message message, int kind) {
  switch (kind) {
    case kSequence: return parse_list(message, DType::kSequence);
    case kOptional: return parse_list(message, DType::kOptional);
    case kMap: return parse_map(message);
    case kSparseTensor: return parse_sparse_tensor(message).load();
    default: return parse_tensor(message).load();
  }
}

// Returns the entries along the first axis.
std::vector<Tensor> unstack(const Tensor& tensor) {
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < tensor.shape()[0]; ++i) {
    Tensor& row = rows.emplace_back(tensor.dtype(), std::vector(tensor.shape().begin() + 1, tensor.shape().end()));
    convert(row.dtype(), tensor.data() + i * row.byte_size(), row.dtype(), row.data(), row.size());
  }
  return rows;
}

// `inside` is the declared type of a container's elements, which is needed when the container is empty.
std::string serialize(const Tensor& value, const std::string& name, DType inside = DType::kFloat32) {
  if (!is_container(value.dtype())) return serialize_tensor(value, name);
  std::string message;
  if (!name.empty()) write_bytes(message, 1, name);
  const auto elements = value.values<Tensor>();
  if (value.dtype() != DType::kMap) {
    const Kind kind = kind_of(elements.empty() ? inside : elements[0].dtype());
    write_integer(message, 2, kind);
    for (const Tensor& element : elements) write_bytes(message, kind + kFieldOffset, serialize(element, ""));
    return message;
  }
  const Tensor keys = elements[0].dtype() == DType::kString ? elements[0] : elements[0].cast(DType::kInt64);
  write_integer(message, 2, static_cast<int>(elements[0].dtype()));
  if (keys.dtype() == DType::kString) {
    for (const std::string& key : keys.values<std::string>()) write_bytes(message, 4, key);
  } else {
    for (const int64_t key : keys.values<int64_t>()) write_integer(message, 3, key);
  }
  write_bytes(message, 5, serialize(container(DType::kSequence, unstack(elements[1])), ""));
  return message;
}

// Builds the sequence of maps that a ZipMap output stands for.
Tensor zip(const Tensor& scores, const Port& port) {
  const Tensor keys = Tensor::of({std::ssize(port.labels)}, port.labels).cast(port.label_dtype);
  std::vector<Tensor> maps;
  for (const Tensor& row : unstack(scores.reshaped({scores.size() / keys.size(), keys.size()}))) {
    maps.push_back(container(DType::kMap, {keys, row}));
  }
  return container(DType::kSequence, maps);
}

// Reads `bytes` as the value of an input, where any fault is the caller's and not the model's.
template <typename Read>
auto read_input(std::string_view bytes, Read read) {
  try {
    WireSource source(bytes);
    return read(Message(source));
  } catch (const Error& error) {
    throw Error(error.code() == ErrorCode::kInvalidModel ? ErrorCode::kInvalidInput : error.code(), error.what());
  }
}

}  // namespace
}  // namespace onnx

std::string onnx_value_name(std::string_view bytes, const Port& port) {
  return onnx::read_input(bytes, [&](onnx::Message message) {
    while (const int field = message.next()) {
      if (field == (is_container(port.dtype) ? 1 : 8) && message.is_delimited()) return message.text();
    }
    return std::string();
  });
}

Tensor parse_onnx_value(std::string_view bytes, const Port& port) {
  return onnx::read_input(bytes,
                          [&](onnx::Message message) { return parse_value(message, onnx::kind_of(port.dtype)); });
}

std::string serialize_onnx_value(const Tensor& value, const Port& port) {
  if (!port.labels.empty()) return onnx::serialize(onnx::zip(value, port), port.name, DType::kMap);
  return onnx::serialize(value, port.name, port.contents.empty() ? DType::kFloat32 : port.contents[0]);
}

}  // namespace cameo

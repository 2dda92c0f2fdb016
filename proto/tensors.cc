#include "proto/tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "cameo/error.h"

namespace cameo::proto {
namespace {

static_assert(std::endian::native == std::endian::little, "raw contents are used in place");

using StringLength = uint32_t;

constexpr std::pair<DType, std::string_view> kDatatypes[] = {
    {DType::kBool, "BOOL"},     {DType::kInt8, "INT8"},    {DType::kInt16, "INT16"},   {DType::kInt32, "INT32"},
    {DType::kInt64, "INT64"},   {DType::kUint8, "UINT8"},  {DType::kUint16, "UINT16"}, {DType::kUint32, "UINT32"},
    {DType::kUint64, "UINT64"}, {DType::kFloat16, "FP16"}, {DType::kBfloat16, "BF16"}, {DType::kFloat32, "FP32"},
    {DType::kFloat64, "FP64"},  {DType::kString, "BYTES"},
};

Tensor strings_from_raw(std::vector<int64_t> shape, std::string_view raw) {
  const Error mismatch(ErrorCode::kInvalidInput,
                       fmt::format("{} bytes do not hold exactly the strings of shape {}, each after its 4-byte length",
                                   raw.size(), to_string(shape)));
  if (static_cast<size_t>(element_count(shape)) > raw.size() / sizeof(StringLength)) throw Error(mismatch);

  Tensor tensor(DType::kString, std::move(shape));
  for (std::string& text : tensor.values<std::string>()) {
    StringLength length = 0;
    if (raw.size() < sizeof length) throw Error(mismatch);
    std::memcpy(&length, raw.data(), sizeof length);
    raw.remove_prefix(sizeof length);
    if (raw.size() < length) throw Error(mismatch);
    text = raw.substr(0, length);
    raw.remove_prefix(length);
  }
  if (!raw.empty()) throw Error(mismatch);
  return tensor;
}

Tensor strings_to_raw(std::span<const std::string> strings) {
  int64_t size = 0;
  for (const std::string& text : strings) {
    if (text.size() > std::numeric_limits<StringLength>::max()) {
      throw Error(ErrorCode::kResourceExhausted, "the protocol cannot carry a string of 4 GiB");
    }
    size += sizeof(StringLength) + text.size();
  }
  Tensor raw(DType::kUint8, {size});
  std::byte* next = raw.data();
  for (const std::string& text : strings) {
    const StringLength length = text.size();
    std::memcpy(next, &length, sizeof length);
    std::memcpy(next + sizeof length, text.data(), length);
    next += sizeof length + length;
  }
  return raw;
}

}  // namespace

std::string_view datatype_name(DType dtype) {
  for (const auto& [type, name] : kDatatypes) {
    if (type == dtype) return name;
  }
  throw Error(ErrorCode::kUnsupported, fmt::format("the inference protocol has no datatype for {}", name_of(dtype)));
}

DType parse_datatype(std::string_view name) {
  for (const auto& [type, spelling] : kDatatypes) {
    if (spelling == name) return type;
  }
  throw Error(ErrorCode::kInvalidInput,
              fmt::format("'{}' is not a datatype; they are spelt like FP32, INT64, BOOL and BYTES", name));
}

Tensor from_raw(DType dtype, std::vector<int64_t> shape, std::string_view raw, std::shared_ptr<const void> owner) {
  if (dtype == DType::kString) return strings_from_raw(std::move(shape), raw);

  const size_t width = size_of(dtype);
  const size_t count = element_count(shape);
  if (raw.size() % width != 0 || raw.size() / width != count) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("shape {} has {} elements of {} bytes ({}), but the data has {} bytes", to_string(shape),
                            count, width, datatype_name(dtype), raw.size()));
  }
  if (dtype == DType::kBool) {
    // Kernels rely on 0 and 1, while clients such as perf_analyzer send any byte.
    Tensor truths(dtype, std::move(shape));
    std::ranges::transform(raw, truths.values<bool>().begin(), [](char byte) { return byte != 0; });
    return truths;
  }
  if (owner && reinterpret_cast<uintptr_t>(raw.data()) % width == 0) {
    return Tensor::wrap(dtype, std::move(shape), raw.data(), std::move(owner));
  }
  Tensor tensor(dtype, std::move(shape));
  raw.copy(reinterpret_cast<char*>(tensor.data()), raw.size());
  return tensor;
}

Tensor to_raw(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return strings_to_raw(tensor.values<std::string>());
  return Tensor::wrap(DType::kUint8, {static_cast<int64_t>(tensor.byte_size())}, tensor.data(), tensor.owner());
}

}  // namespace cameo::proto

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/tensor.h"

// These functions convert tensors to and from the protocol's form, for servers and clients alike.
namespace cameo::proto {

// Returns the protocol's name for the type, such as "FP32", "INT64" or "BYTES". Throws for a type that the protocol
// lacks.
std::string_view datatype_name(DType dtype);
DType parse_datatype(std::string_view name);

// Reads raw contents: little-endian elements in row-major order, each string after its 32-bit length. Throws unless
// they fill `shape` exactly. Given an `owner` that keeps them alive, aligned numbers are used in place. Any BOOL
// byte but 0 is true.
Tensor from_raw(DType dtype, std::vector<int64_t> shape, std::string_view raw, std::shared_ptr<const void> owner = {});

// Returns a tensor of bytes that holds the raw contents. Numbers are shared, not copied.
Tensor to_raw(const Tensor& tensor);

// Returns the memory of a numeric tensor.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()};
}

}  // namespace cameo::proto

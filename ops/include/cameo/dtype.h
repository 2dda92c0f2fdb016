#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace cameo {

class Tensor;

// A DType is the type of a tensor's elements, numbered as in ONNX. Types narrower than a byte take one byte each in
// memory: integers are stored as int8 or uint8, and floats in the low bits.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,  // The elements are std::string.
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,

  // Containers are tensors of rank 1 whose elements are Tensors.
  kSequence = 128,
  kOptional = 129,  // It has one element or none.
  kMap = 130,       // It has two elements: the keys and the values.
};

// Returns the name as NumPy spells it, such as "float32", "int64" or "bool".
std::string_view name_of(DType dtype);
size_t size_of(DType dtype);

bool is_float(DType dtype);
bool is_integer(DType dtype);
bool is_signed(DType dtype);
inline bool is_container(DType dtype) { return dtype >= DType::kSequence; }

// Returns whether the elements are plain bytes. Strings and containers are C++ objects instead.
inline bool is_plain(DType dtype) { return dtype != DType::kString && !is_container(dtype); }

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
  if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  if constexpr (std::is_same_v<T, int8_t>) return DType::kInt8;
  if constexpr (std::is_same_v<T, int16_t>) return DType::kInt16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if constexpr (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if constexpr (std::is_same_v<T, uint64_t>) return DType::kUint64;
  if constexpr (std::is_same_v<T, std::string>) return DType::kString;
  if constexpr (std::is_same_v<T, Tensor>) return DType::kSequence;
  return DType::kUndefined;
}

}  // namespace cameo

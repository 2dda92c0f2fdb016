#include "cameo/tensor.h"

#include <cstring>

#include "ops/fail.h"
#include "ops/resources/allocate.h"
#include "ops/tensors/convert.h"

namespace cameo {
namespace {

// No machine addresses more, and below it no count of bytes can overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;

template <typename T>
std::shared_ptr<std::byte> allocate_objects(int64_t count) {
  std::shared_ptr<std::byte> storage = allocate(count * sizeof(T));
  std::uninitialized_default_construct_n(reinterpret_cast<T*>(storage.get()), count);
  return {storage.get(), [storage, count](std::byte* data) { std::destroy_n(reinterpret_cast<T*>(data), count); }};
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::kInvalidInput, "a rank of {} is past the limit of {}", shape.size(), kMaxRank);
  }
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail(ErrorCode::kInvalidInput, "the shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kMaxElements)) {
      fail(ErrorCode::kResourceExhausted, "the shape {} is past the memory limit of 2^48 elements", to_string(shape));
    }
  }
  return empty ? 0 : product;
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  data_ = is_plain(dtype)           ? allocate(byte_size())
          : dtype == DType::kString ? allocate_objects<std::string>(size_)
                                    : allocate_objects<Tensor>(size_);
}

Tensor Tensor::zeros(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor(dtype, std::move(shape));
  if (is_plain(dtype)) std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::wrap(DType dtype, std::vector<int64_t> shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = {std::move(owner), static_cast<std::byte*>(const_cast<void*>(data))};
  return tensor;
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  require_size(element_count(shape));
  return wrap(dtype_, std::move(shape), data(), data_);
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  convert(dtype_, data(), dtype, result.data(), size_);
  return result;
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_ && !(is_container(dtype) && is_container(dtype_))) {
    fail(ErrorCode::kInvalidInput, "expected {}, but the tensor holds {}", name_of(dtype), name_of(dtype_));
  }
}

void Tensor::require_size(size_t size) const {
  if (size != size_) fail(ErrorCode::kInvalidInput, "{} elements do not fit the shape {}", size, to_string(shape_));
}

}  // namespace cameo

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cameo/dtype.h"

namespace cameo {

inline constexpr int kMaxRank = 16;

// A Tensor is a dense, row-major array. Copies share the elements, so treat a tensor as immutable once it has been
// handed on.
class Tensor {
 public:
  // Makes a value that holds no tensor, as for an input that was left out. It converts to false.
  Tensor() = default;

  // Allocates the elements, and leaves numbers uninitialised. Throws if a size is negative or the memory limit would be
  // passed.
  Tensor(DType dtype, std::vector<int64_t> shape);

  static Tensor zeros(DType dtype, std::vector<int64_t> shape);

  // Uses `data` in place. It must be aligned for its type, and stay valid for as long as `owner` lives.
  static Tensor wrap(DType dtype, std::vector<int64_t> shape, const void* data, std::shared_ptr<const void> owner);

  template <typename T>
  static Tensor of(std::vector<int64_t> shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.require_size(values.size());
    std::copy(values.begin(), values.end(), tensor.values<T>().begin());
    return tensor;
  }

  explicit operator bool() const { return dtype_ != DType::kUndefined; }

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ * size_of(dtype_); }

  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }

  // Returns the pointer that keeps the elements alive, which can be passed to wrap().
  std::shared_ptr<const void> owner() const { return data_; }

  // Returns the elements. Throws unless T is their type, which is Tensor for any container.
  template <typename T>
  std::span<T> values() {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<const T> values() const {
    return const_cast<Tensor*>(this)->values<T>();
  }

  // Returns a tensor that shares these elements under another shape. Throws if the number of elements differs.
  Tensor reshaped(std::vector<int64_t> shape) const;

  // Converts as ONNX's Cast does, so it may round or wrap. Shares the elements when the type is the same.
  Tensor cast(DType dtype) const;

 private:
  void require_dtype(DType dtype) const;
  void require_size(size_t size) const;

  DType dtype_ = DType::kUndefined;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

// Returns the product of the sizes. Throws for a negative size, a rank above kMaxRank, or a product that no machine
// could hold.
int64_t element_count(std::span<const int64_t> shape);

// Formats a shape as "[1, 3, 224, 224]".
std::string to_string(std::span<const int64_t> shape);

}  // namespace cameo

#pragma once

#include <array>
#include <cstddef>

#include "cameo/tensor.h"
#include "ops/resources/stop.h"
#include "ops/sizes/dim.h"

namespace cameo {

// A View is a kernel's operand, and does not own its elements. Strides count elements, and may be zero or negative.
struct View {
  DType dtype = DType::kUndefined;
  std::byte* data = nullptr;
  Ints shape;
  Ints strides;

  int rank() const { return static_cast<int>(shape.size()); }

  // Returns the number of elements in the axes [first, last).
  int64_t size(int first, int last) const {
    int64_t count = 1;
    for (int axis = first; axis < last; ++axis) count *= shape[axis];
    return count;
  }
  int64_t size() const { return size(0, rank()); }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  std::byte* at(int64_t offset) const { return data + offset * static_cast<int64_t>(size_of(dtype)); }
};

// Holds one request's operands for one step. A kernel is not called when all of its outputs are empty.
struct Call {
  std::span<const View> in;
  std::span<const View> out;
  std::span<int64_t> symbols;  // Attributes that are Dims are evaluated with these values.
  std::byte* scratch = nullptr;
  StopToken stop;  // This stops only the work of this request. Without it, the thread's own token serves.
};

// Holds one number for each axis, with no allocation.
using PerAxis = std::array<int64_t, kMaxRank>;

// Returns a view of a whole tensor, and keeps its strides in `strides`.
View view_of(const Tensor& tensor, PerAxis& strides);

// Steps `index` to the next position within `shape`, the last axis fastest. Returns false when it wraps round.
bool next_index(PerAxis& index, Ints shape);

// Walks views that broadcast to one shape, a row at a time. Axes that are laid out alike in all of them are merged
// first, so rows are as long as they can be.
class RowWalk {
 public:
  static constexpr int kMaxViews = 12;

  RowWalk(std::span<const View> inputs, const View& output);

  int64_t rows() const { return rows_; }
  int64_t length() const { return shape_[0]; }

  // The inputs are numbered first, and then the output. step() is the stride between neighbours in a row. pitch() is
  // the stride between neighbouring rows, and holds for the next rows_in_line() rows.
  int64_t step(int view) const { return strides_[0][view]; }
  int64_t pitch(int view) const { return strides_[1][view]; }
  int64_t offset(int view) const { return offsets_[view]; }
  int64_t rows_in_line() const { return shape_[1] - index_[1]; }

  void seek(int64_t row);
  void next();

 private:
  int views_;
  int rank_ = 0;
  int64_t rows_ = 1;
  PerAxis shape_;  // The innermost axis comes first.
  PerAxis index_{};
  std::array<std::array<int64_t, kMaxViews>, kMaxRank> strides_;
  std::array<int64_t, kMaxViews> offsets_{};
};

// Copies `count` elements of any type, `from_step` and `to_step` elements apart.
void copy_elements(DType dtype, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                   int64_t count);

// Copies `from`, which broadcasts to the shape of `to`.
void copy(const View& from, const View& to);

}  // namespace cameo

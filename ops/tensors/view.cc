#include "ops/tensors/view.h"

#include <algorithm>
#include <cstring>

namespace cameo {
namespace {

template <typename T>
void copy_as(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  const T* source = reinterpret_cast<const T*>(from);
  T* target = reinterpret_cast<T*>(to);
  if (from_step == 1 && to_step == 1) {
    std::copy_n(source, count, target);
  } else {
    for (int64_t i = 0; i < count; ++i) target[i * to_step] = source[i * from_step];
  }
}

}  // namespace

View view_of(const Tensor& tensor, PerAxis& strides) {
  int64_t stride = 1;
  for (int axis = tensor.rank(); axis-- > 0; stride *= tensor.shape()[axis]) strides[axis] = stride;
  return {tensor.dtype(), const_cast<std::byte*>(tensor.data()), tensor.shape(), Ints(strides).first(tensor.rank())};
}

bool next_index(PerAxis& index, Ints shape) {
  checkpoint(20);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

RowWalk::RowWalk(std::span<const View> inputs, const View& output) : views_(static_cast<int>(inputs.size()) + 1) {
  for (int back = 1; back <= output.rank(); ++back) {
    const int64_t size = output.shape[output.rank() - back];
    if (size == 1) continue;
    bool continues_previous = rank_ > 0;
    for (int v = 0; v < views_; ++v) {
      const View& view = v < inputs.size() ? inputs[v] : output;
      const int axis = view.rank() - back;
      strides_[rank_][v] = axis < 0 || view.shape[axis] == 1 ? 0 : view.strides[axis];
      continues_previous = continues_previous && strides_[rank_][v] == strides_[rank_ - 1][v] * shape_[rank_ - 1];
    }
    if (continues_previous) {
      shape_[rank_ - 1] *= size;
    } else {
      shape_[rank_++] = size;
    }
  }
  for (; rank_ < 2; ++rank_) {
    shape_[rank_] = 1;
    strides_[rank_].fill(1);
  }
  for (int axis = 1; axis < rank_; ++axis) rows_ *= shape_[axis];
}

void RowWalk::seek(int64_t row) {
  offsets_.fill(0);
  for (int axis = 1; axis < rank_; row /= shape_[axis++]) {
    index_[axis] = row % shape_[axis];
    for (int v = 0; v < views_; ++v) offsets_[v] += index_[axis] * strides_[axis][v];
  }
}

void RowWalk::next() {
  checkpoint(10 + length());
  for (int axis = 1; axis < rank_; ++axis) {
    const bool wraps = ++index_[axis] == shape_[axis];
    const int64_t moves = wraps ? 1 - shape_[axis] : 1;
    for (int v = 0; v < views_; ++v) offsets_[v] += moves * strides_[axis][v];
    if (!wraps) return;
    index_[axis] = 0;
  }
}

void copy_elements(DType dtype, const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                   int64_t count) {
  checkpoint(5 + count);
  if (dtype == DType::kString) return copy_as<std::string>(from, from_step, to, to_step, count);
  if (is_container(dtype)) return copy_as<Tensor>(from, from_step, to, to_step, count);
  switch (size_of(dtype)) {
    case 1: return copy_as<uint8_t>(from, from_step, to, to_step, count);
    case 2: return copy_as<uint16_t>(from, from_step, to, to_step, count);
    case 4: return copy_as<uint32_t>(from, from_step, to, to_step, count);
    default: return copy_as<uint64_t>(from, from_step, to, to_step, count);
  }
}

void copy(const View& from, const View& to) {
  if (to.size() == 0) return;
  RowWalk walk({&from, 1}, to);
  for (int64_t row = 0; row < walk.rows(); ++row, walk.next()) {
    for_each_piece(0, walk.length(), [&](int64_t first, int64_t last) {
      copy_elements(to.dtype, from.at(walk.offset(0) + first * walk.step(0)), walk.step(0),
                    to.at(walk.offset(1) + first * walk.step(1)), walk.step(1), last - first);
    });
  }
}

}  // namespace cameo

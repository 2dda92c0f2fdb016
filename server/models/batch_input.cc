#include "server/models/batch_input.h"

namespace cameo::server {

Tensor BatchInput::value_for(const std::vector<int64_t>& source_shape, bool has_rows) const {
  const int64_t count = element_count(source_shape);
  switch (kind) {
    case Kind::kCount:
    case Kind::kAccumulatedCount: return Tensor::of<int64_t>({1}, {count}).cast(dtype);
    case Kind::kAccumulatedCountWithZero: return Tensor::of<int64_t>({2}, {0, count}).cast(dtype);
    case Kind::kMaxCountAsShape: return Tensor::zeros(dtype, {count});
    default: break;
  }
  has_rows &= !source_shape.empty();
  const int64_t rows = has_rows ? source_shape[0] : 1;
  const int64_t rank = std::ssize(source_shape) - has_rows;
  Tensor shapes(DType::kInt64, kind == Kind::kItemShape ? std::vector{rows, rank} : std::vector{rows * rank});
  for (int64_t i = 0; i < shapes.size(); ++i) shapes.values<int64_t>()[i] = source_shape[has_rows + i % rank];
  return shapes.cast(dtype);
}

}  // namespace cameo::server

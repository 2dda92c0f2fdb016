#include "tasks/support/rows.h"

#include <algorithm>

#include "tasks/support/errors.h"

namespace cameo {

Tensor stacked(const std::vector<Tensor>& parts) {
  std::vector<int64_t> shape = parts.front().shape();
  int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (part.rank() == 0 || is_container(part.dtype()) || part.dtype() != parts.front().dtype() ||
        !std::equal(shape.begin() + 1, shape.end(), part.shape().begin() + 1, part.shape().end())) {
      reject("answers of the shapes {} and {} do not make one array", to_string(shape), to_string(part.shape()));
    }
    rows += part.shape()[0];
  }
  shape[0] = rows;
  Tensor whole(parts.front().dtype(), shape);
  int64_t done = 0;
  for (const Tensor& part : parts) {
    checkpoint(part.size());
    if (part.dtype() == DType::kString) {
      std::ranges::copy(part.values<std::string>(), whole.values<std::string>().begin() + done);
    } else {
      std::copy_n(part.data(), part.byte_size(), whole.data() + done * size_of(part.dtype()));
    }
    done += part.size();
  }
  return whole;
}

Tensor row_of(const Tensor& rows, int64_t index) {
  std::vector<int64_t> shape = rows.shape();
  const size_t row_bytes = rows.byte_size() / std::exchange(shape[0], 1);
  return Tensor::wrap(rows.dtype(), shape, rows.data() + index * row_bytes, rows.owner());
}

}  // namespace cameo

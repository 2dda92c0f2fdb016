#include "ops/primitives/numbers.h"

namespace cameo {

void load(const View& view, int64_t offset, int64_t step, int64_t count, DType dtype, void* values) {
  if (step == 1) return convert(view.dtype, view.at(offset), dtype, values, count);
  alignas(double) std::byte dense[kBlock * sizeof(double)];
  copy_elements(view.dtype, view.at(offset), step, dense, 1, count);
  convert(view.dtype, dense, dtype, values, count);
}

void store(const View& view, int64_t offset, int64_t step, int64_t count, DType dtype, const void* values) {
  if (step == 1) return convert(dtype, values, view.dtype, view.at(offset), count);
  alignas(double) std::byte dense[kBlock * sizeof(double)];
  convert(dtype, values, view.dtype, dense, count);
  copy_elements(view.dtype, dense, 1, view.at(offset), step, count);
}

}  // namespace cameo

#include "engine/compiler/passes/channels.h"

#include <algorithm>
#include <cmath>

namespace cameo {

bool is_per_channel(const Value& value, const Type& type) {
  if (!value.constant || value.type.rank() > type.rank()) return false;
  const int64_t size = value.constant->size();
  if (size != 1 && (value.type.shape.back() != size || type.shape.back() != size)) return false;
  const Tensor numbers = value.constant->load().cast(DType::kFloat64);
  return std::ranges::all_of(numbers.values<double>(), [](double number) { return std::isfinite(number); });
}

Expr per_channel(Expr value, const Dim& channels) {
  const Tensor numbers = value.value()->constant->load();
  Tensor vector(numbers.dtype(), {*channels.constant()});
  copy_elements(numbers.dtype(), numbers.data(), numbers.size() == 1 ? 0 : 1, vector.data(), 1, vector.size());
  return value.emitter().constant(std::move(vector));
}

}  // namespace cameo

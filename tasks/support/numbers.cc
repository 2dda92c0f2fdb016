#include "tasks/support/numbers.h"

#include <cmath>

#include "tasks/support/errors.h"

namespace cameo {
namespace {

DType wide_type_for(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kUint64) return dtype;
  return is_float(dtype) ? DType::kFloat32 : DType::kInt64;
}

// Even the coarsest float type rounds by at most a third, apart from values too small for it to tell from zero.
bool is_rounding(long double before, long double after) {
  if (std::isnan(before)) return std::isnan(after);
  if (std::isinf(before)) return before == after;
  return std::abs(after - before) <= std::max(std::abs(before), 1.0L) / 3;
}

}  // namespace

Numbers::Numbers(const Tensor& tensor) : dtype_(tensor.dtype()), wide_(tensor.cast(wide_type_for(dtype_))) {}

long double Numbers::operator[](int64_t index) const {
  switch (wide_.dtype()) {
    case DType::kFloat32: return wide_.values<float>()[index];
    case DType::kFloat64: return wide_.values<double>()[index];
    case DType::kUint64: return wide_.values<uint64_t>()[index];
    default: return wide_.values<int64_t>()[index];
  }
}

std::string Numbers::text(int64_t index) const {
  const long double value = (*this)[index];
  if (dtype_ == DType::kBool) return value != 0 ? "true" : "false";
  if (dtype_ == DType::kUint64) return std::to_string(static_cast<uint64_t>(value));
  if (!is_float(dtype_)) return std::to_string(static_cast<int64_t>(value));
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";

  std::string digits = dtype_ == DType::kFloat64 ? fmt::format("{}", static_cast<double>(value))
                                                 : fmt::format("{}", static_cast<float>(value));
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";  // The point makes readers take it for a float.
  return digits;
}

Tensor convert_safely(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const std::string_view given = name_of(tensor.dtype());
  const std::string_view wanted = name_of(dtype);
  if (!is_plain(tensor.dtype()) || !is_plain(dtype)) {
    reject("it holds {}, but the model takes {}; save it as {}", given, wanted, wanted);
  }

  Tensor converted = tensor.cast(dtype);
  const Numbers before(tensor);
  const Numbers after(converted);
  const bool may_round = is_float(tensor.dtype()) && is_float(dtype);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (may_round ? is_rounding(before[i], after[i]) : before[i] == after[i]) continue;
    reject("it holds {}, but the model takes {}, which cannot hold element {}, {}; correct it and save it as {}", given,
           wanted, i, before.text(i), wanted);
  }
  return converted;
}

}  // namespace cameo

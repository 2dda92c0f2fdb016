#pragma once

#include <string>

#include "cameo/tensor.h"

namespace cameo::cli {

struct Difference {
  std::string output;
  std::string mismatch;  // This describes a difference in type or shape. If it is set, the fields below mean nothing.
  double largest = 0;
  double share = 0;      // This is `largest` as a share of the expected tensor's largest finite value.
  int64_t elements = 0;  // This many elements differ by more than the tolerance.

  bool ok() const { return mismatch.empty() && elements == 0; }
};

// Compares a value with the one that is expected. Only floats get a tolerance. NaN equals NaN.
Difference difference_of(const std::string& name, const Tensor& here, const Tensor& there, double tolerance);

}  // namespace cameo::cli

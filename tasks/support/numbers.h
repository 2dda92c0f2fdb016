#pragma once

#include <string>

#include "cameo/tensor.h"

namespace cameo {

// Reads the elements of a tensor of any numeric type, or of bool, without loss.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor);

  // A long double holds every double and every 64-bit integer.
  long double operator[](int64_t index) const;

  // Returns the element as JSON spells it, in the fewest digits that read back as the same value.
  std::string text(int64_t index) const;

 private:
  DType dtype_;
  Tensor wide_;
};

// Converts to `dtype` if that is safe. Otherwise it throws an error with both types and the first value that does not
// fit. Floats may be rounded to another float type, but must be in its range. All other values must stay exactly as
// they are.
Tensor convert_safely(const Tensor& tensor, DType dtype);

}  // namespace cameo

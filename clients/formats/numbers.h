#pragma once

#include <string>

#include "cameo/tensor.h"

namespace cameo {

// The elements of a tensor of any numeric type, or of bool, read without loss.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor);

  // A long double holds every double and every 64-bit integer.
  long double operator[](int64_t index) const;

  // As JSON spells it, in the fewest digits that give the element back.
  std::string text(int64_t index) const;

 private:
  DType dtype_;
  Tensor wide_;
};

// Converts to `dtype` if that is safe, and otherwise throws with both types and the first value in the way. Floats may
// be rounded to another float type, but not pushed out of its range; all other values must stay exactly as they are.
Tensor convert_safely(const Tensor& tensor, DType dtype);

}  // namespace cameo

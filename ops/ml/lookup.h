#pragma once

#include "ops/primitives/order.h"

namespace cameo {

// Returns the position of each element of x among the keys, as int64. The inputs are (x, keys). Both are strings, int64
// or float64, and the keys are sorted by comes_before. An element that is not found gets the number of keys, or is an
// error if `required` is set.
struct Find {
  static constexpr OpInfo kInfo{"Find", OpClass::kOpaque};
  bool required = false;

  auto attributes() const { return std::tie(required); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;

  // Calls `f` with a value of the C++ type of such keys.
  template <typename F>
  static void with_key_type(DType dtype, F f) {
    if (dtype == DType::kString) return f(std::string());
    return dtype == DType::kInt64 ? f(int64_t{}) : f(double{});
  }
};

// Returns the keys and the values of a map, as vectors of these types.
struct MapEntries {
  static constexpr OpInfo kInfo{"MapEntries", OpClass::kOpaque};
  DType keys;
  DType values;

  auto attributes() const { return std::tie(keys, values); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

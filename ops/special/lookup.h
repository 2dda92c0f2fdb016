#pragma once

#include "ops/primitives/order.h"

namespace cameo {

// (x, keys): the position of each element among the keys, as int64. Both are strings, int64 or float64, and the keys
// are sorted by comes_before. An element that is not among them gets their count, or is an error if `required`.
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

// The keys of a map and its values, as vectors of these types.
struct MapEntries {
  static constexpr OpInfo kInfo{"MapEntries", OpClass::kOpaque};
  DType keys;
  DType values;

  auto attributes() const { return std::tie(keys, values); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

}  // namespace cameo

#pragma once

#include "ops/op.h"

namespace cameo {

// The ops that cross between sizes and data.

// A small tensor of integers or bools, with these entries.
struct SizeValues {
  static constexpr OpInfo kInfo{"SizeValues", OpClass::kOpaque};
  DType dtype;
  std::vector<int64_t> shape;
  Shape entries;

  auto attributes() const { return std::tie(dtype, shape, entries); }
  Types infer(const Types&, Symbols&) const { return {{dtype, to_shape(shape)}}; }
  void evaluate(const Call& call) const;
};

// Binds late symbols to the entries of an int64 tensor. It has no output.
struct ReadSizes {
  static constexpr OpInfo kInfo{"ReadSizes", OpClass::kOpaque, kImpure};
  Shape symbols;

  auto attributes() const { return std::tie(symbols); }
  Types infer(const Types&, Symbols&) const { return {}; }
  void evaluate(const Call& call) const;
};

// 0, 1, ..., count - 1, as int64.
struct Iota {
  static constexpr OpInfo kInfo{"Iota", OpClass::kOpaque};
  Dim count;

  auto attributes() const { return std::tie(count); }
  Types infer(const Types&, Symbols&) const { return {{DType::kInt64, {count}}}; }
  void evaluate(const Call& call) const;
};

}  // namespace cameo

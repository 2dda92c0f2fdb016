#pragma once

#include "ops/op.h"

namespace cameo {

// These ops turn symbolic sizes into tensor data, and back.

// Makes a small tensor of integers or bools from these entries.
struct SizeValues {
  static constexpr OpInfo kInfo{"SizeValues", OpClass::kOpaque};
  DType dtype;
  std::vector<int64_t> shape;
  Shape entries;

  auto attributes() const { return std::tie(dtype, shape, entries); }
  Types infer(const Types&, Symbols&) const { return {{dtype, to_shape(shape)}}; }
  void evaluate(const Call& call) const;
};

// Gives late symbols, whose values depend on data, the entries of an int64 tensor. It has no output.
struct ReadSizes {
  static constexpr OpInfo kInfo{"ReadSizes", OpClass::kOpaque, kImpure};
  Shape symbols;

  auto attributes() const { return std::tie(symbols); }
  Types infer(const Types&, Symbols&) const { return {}; }
  void evaluate(const Call& call) const;
};

// Makes the int64 vector 0, 1, ..., count - 1.
struct Iota {
  static constexpr OpInfo kInfo{"Iota", OpClass::kOpaque};
  Dim count;

  auto attributes() const { return std::tie(count); }
  Types infer(const Types&, Symbols&) const { return {{DType::kInt64, {count}}}; }
  void evaluate(const Call& call) const;
};

}  // namespace cameo

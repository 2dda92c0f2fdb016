#pragma once

#include "ops/op.h"
#include "ops/tensors/convert.h"

namespace cameo {

// Inputs broadcast as in NumPy. Maxima and minima pass NaN on. Integers wrap, and their division by zero is an error.

// clang-format off
enum class UnaryFn {
  kNeg, kAbs, kSign, kFloor, kCeil, kRound,  // kRound rounds ties to even.
  kSqrt, kExp, kLog, kLog1p, kExpm1, kErf, kSigmoid, kTanh,
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh,
  kNot,  // This is logical on bool, and bitwise on integers.
};

enum class BinaryFn {
  kAdd, kSub, kMul, kDiv, kMax, kMin,
  kPow,  // The exponent may have another type.
  kMod, kFmod,  // kMod takes the sign of the divisor, and kFmod that of the dividend.
  kAnd, kOr, kXor,  // These are logical on bool, and bitwise on integers.
  kShiftLeft, kShiftRight,
  kEqual, kLess, kLessEqual,  // These give bool.
};
// clang-format on

std::string_view name_of(UnaryFn fn);
std::string_view name_of(BinaryFn fn);
inline bool is_comparison(BinaryFn fn) { return fn >= BinaryFn::kEqual; }

// These apply a function to a single element.
double apply_to_float(UnaryFn fn, double x);
double apply_to_floats(BinaryFn fn, double a, double b);

struct Unary {
  static constexpr OpInfo kInfo{"Unary", OpClass::kElementwise, kInPlace | kAnyStrides};
  UnaryFn fn;

  auto attributes() const { return std::tie(fn); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

struct Binary {
  static constexpr OpInfo kInfo{"Binary", OpClass::kElementwise, kInPlace | kAnyStrides};
  BinaryFn fn;

  auto attributes() const { return std::tie(fn); }
  bool commutative() const;
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Chooses between two values for each element. The inputs are (condition, then, otherwise).
struct Select {
  static constexpr OpInfo kInfo{"Select", OpClass::kElementwise, kAnyStrides};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

struct Cast {
  static constexpr OpInfo kInfo{"Cast", OpClass::kElementwise, kAnyStrides};
  DType to;
  CastRules rules = {};

  auto attributes() const { return std::tie(to, rules.saturate, rules.round); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo

#pragma once

#include "ops/op.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace cameo {

struct Value;

// Turns an axis that may be negative into one that counts from the front. Throws if it is out of range.
int checked_axis(int64_t axis, int rank);

// An Emitter records the ops that expressions add. The engine's graph builder implements it.
class Emitter {
 public:
  virtual ~Emitter() = default;
  virtual Exprs emit(const Op& op, const Exprs& inputs) = 0;
  virtual Expr constant(Tensor tensor) = 0;
  virtual const Type& type_of(const Value& value) const = 0;
  virtual Symbols& symbols() = 0;
};

// An Expr is a value of a graph that is being built. Arithmetic on it adds ops, so that a definition reads like its
// formula.
class Expr {
 public:
  Expr() = default;
  Expr(Emitter& emitter, Value* value) : emitter_(&emitter), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Emitter& emitter() const { return *emitter_; }
  Value* value() const { return value_; }

  const Type& type() const { return emitter_->type_of(*value_); }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  const Dim& dim(int axis) const;  // The axis may count from the end.

  // Returns a scalar constant of this value's type.
  Expr scalar(double number) const;

 private:
  Emitter* emitter_ = nullptr;
  Value* value_ = nullptr;
};

// Adds an op that has at least one input, and returns its first output.
Expr emit(const Op& op, const Exprs& inputs);

// An Operand is an Expr, or a number that takes the type of the other operand.
class Operand {
 public:
  Operand(Expr expr) : expr_(expr) {}
  Operand(double number) : number_(number) {}

  Expr beside(const Operand& other) const { return expr_ ? expr_ : other.expr_.scalar(number_); }

 private:
  Expr expr_;
  double number_ = 0;
};

Expr unary(UnaryFn fn, Expr x);
Expr binary(BinaryFn fn, Operand a, Operand b);

inline Expr operator+(Operand a, Operand b) { return binary(BinaryFn::kAdd, a, b); }
inline Expr operator-(Operand a, Operand b) { return binary(BinaryFn::kSub, a, b); }
inline Expr operator*(Operand a, Operand b) { return binary(BinaryFn::kMul, a, b); }
inline Expr operator/(Operand a, Operand b) { return binary(BinaryFn::kDiv, a, b); }
inline Expr operator&(Expr a, Expr b) { return binary(BinaryFn::kAnd, a, b); }
inline Expr operator|(Expr a, Expr b) { return binary(BinaryFn::kOr, a, b); }
inline Expr operator-(Expr x) { return unary(UnaryFn::kNeg, x); }
inline Expr operator~(Expr x) { return unary(UnaryFn::kNot, x); }
inline Expr maximum(Operand a, Operand b) { return binary(BinaryFn::kMax, a, b); }
inline Expr minimum(Operand a, Operand b) { return binary(BinaryFn::kMin, a, b); }
inline Expr equal(Operand a, Operand b) { return binary(BinaryFn::kEqual, a, b); }
inline Expr less(Operand a, Operand b) { return binary(BinaryFn::kLess, a, b); }
inline Expr less_equal(Operand a, Operand b) { return binary(BinaryFn::kLessEqual, a, b); }
inline Expr is_nan(Expr x) { return ~equal(x, x); }
inline Expr abs(Expr x) { return unary(UnaryFn::kAbs, x); }
inline Expr sqrt(Expr x) { return unary(UnaryFn::kSqrt, x); }
inline Expr exp(Expr x) { return unary(UnaryFn::kExp, x); }
inline Expr log(Expr x) { return unary(UnaryFn::kLog, x); }
inline Expr erf(Expr x) { return unary(UnaryFn::kErf, x); }
inline Expr tanh(Expr x) { return unary(UnaryFn::kTanh, x); }
inline Expr sigmoid(Expr x) { return unary(UnaryFn::kSigmoid, x); }

// Most of the functions below add no op when it would change nothing. Axes may count from the end.
Expr select(Expr condition, Operand then, Operand otherwise);
Expr cast(Expr x, DType dtype);
Expr reshape(Expr x, Shape shape);
Expr transpose(Expr x, std::vector<int> order);
Expr swap_axes(Expr x, int a, int b);
Expr unsqueeze(Expr x, int axis);
Expr with_rank_4(Expr x);  // This adds axes of size 1 in front.
Expr squeeze(Expr x, int axis);
Expr slice(Expr x, int axis, Dim start, Dim count, Dim step = 1);
Expr broadcast(Expr x, Shape shape);
Expr concat(const Exprs& parts, int axis);
Expr gather(Expr data, Expr indices, int axis);
Expr reduce(ReduceFn fn, Expr x, std::vector<int> axes);
Expr matmul(Expr a, Expr b);

// These transpose between [N, C, spatial...] and [N, spatial..., C].
Expr channels_last(Expr x);
Expr channels_first(Expr x);

// Casts `x` to float32 if it is a narrower float, so that a definition's intermediate values neither round nor
// overflow.
Expr widened(Expr x);

}  // namespace cameo

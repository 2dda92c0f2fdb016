#pragma once

#include <array>
#include <functional>

#include "engine/graph/graph.h"
#include "ops/primitives/elementwise.h"

// A pattern is written as the formula that it matches. The matcher tries every order and grouping of sums and products,
// so no rule has to list them.
namespace cameo::patterns {

// A Var matches any value, but it must be the same value wherever the Var appears in a pattern.
struct Var {
  int slot;
};

struct Match {
  std::array<Value*, 8> slots{};
  std::vector<Node*> nodes;  // These are all the nodes that the pattern covers.

  Value* operator[](Var var) const { return slots[var.slot]; }
};

class Pattern {
 public:
  using OpTest = std::function<bool(const Node&)>;

  Pattern(Var var) : kind_(Kind::kVar), slot_(var.slot) {}

  // Matches a constant with one element that equals this number, to the precision with which exporters write it.
  Pattern(double number) : kind_(Kind::kNumber), number_(number) {}

  Pattern(OpTest test, std::vector<Pattern> operands)
      : kind_(Kind::kOp), test_(std::move(test)), operands_(std::move(operands)) {}

  static Pattern binary(BinaryFn fn, const Pattern& a, const Pattern& b);

  // Matches any constant with one element.
  static Pattern scalar(Var var);

  // Matches either pattern, and prefers the first.
  static Pattern either(const Pattern& a, const Pattern& b);

  // Returns this pattern, which now also binds the value that it matches to `var`.
  Pattern as(Var var) const;

  std::optional<Match> match(Value* value) const;

 private:
  enum class Kind { kVar, kNumber, kScalar, kOp, kEither };
  using Matches = std::vector<Match>;

  Matches extend(Match match, Value* value) const;
  Matches extend_in_order(const Match& match, const Values& values) const;
  Matches extend_regrouped(const Match& match, Values values) const;

  Kind kind_;
  int slot_ = -1;
  double number_ = 0;
  std::optional<BinaryFn> regroups_;
  OpTest test_;
  std::vector<Pattern> operands_;
};

inline Pattern operator+(const Pattern& a, const Pattern& b) { return Pattern::binary(BinaryFn::kAdd, a, b); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return Pattern::binary(BinaryFn::kSub, a, b); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return Pattern::binary(BinaryFn::kMul, a, b); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return Pattern::binary(BinaryFn::kDiv, a, b); }
inline Pattern operator|(const Pattern& a, const Pattern& b) { return Pattern::either(a, b); }
inline Pattern scalar(Var var) { return Pattern::scalar(var); }

Pattern apply(UnaryFn fn, const Pattern& x);

// Matches any op of type T.
template <typename T>
Pattern op(std::vector<Pattern> operands) {
  return {[](const Node& node) { return node.op.as<T>() != nullptr; }, std::move(operands)};
}

}  // namespace cameo::patterns

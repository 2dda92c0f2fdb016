#include "ops/sizes/dim.h"

#include <algorithm>
#include <limits>

#include "ops/fail.h"

namespace cameo {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

// Products of longer sums stay unexpanded, so that no expression grows faster than the graph that made it.
constexpr size_t kMaxExpandedTerms = 16;

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? kLowest : kHighest) : sum;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) ? ((a < 0) != (b < 0) ? kLowest : kHighest) : result;
}

int64_t divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

size_t mix(size_t seed, size_t value) {
  seed = (seed ^ value) * 0x9E3779B97F4A7C15;
  return seed ^ (seed >> 29);
}

template <typename T>
int order(const T& a, const T& b) {
  return a < b ? -1 : b < a;
}

template <typename T, typename Compare>
int order(const std::vector<T>& a, const std::vector<T>& b, Compare compare) {
  int result = order(a.size(), b.size());
  for (size_t i = 0; result == 0 && i < a.size(); ++i) result = compare(a[i], b[i]);
  return result;
}

struct Range {
  int64_t low;
  int64_t high;

  Range operator+(Range other) const { return {add(low, other.low), add(high, other.high)}; }
  Range operator*(Range other) const {
    const auto [least, most] = std::minmax(
        {multiply(low, other.low), multiply(low, other.high), multiply(high, other.low), multiply(high, other.high)});
    return {least, most};
  }
};

Range range_of(const Dim& dim) { return {dim.lowest(), dim.highest()}; }

}  // namespace

// An atom is a factor that the polynomial treats as one variable: a symbol, or an operation such as min or division.
struct Dim::Atom {
  enum Kind { kSymbol, kDivide, kMultiply, kMin, kMax, kLess, kEqual, kChoose };

  Kind kind;
  Range range;
  Shape operands;
  int id = 0;
  int stage = 0;

  int64_t evaluate(Ints symbols) const {
    if (kind == kSymbol) return symbols[id];
    const int64_t a = operands[0].evaluate(symbols);
    if (kind == kChoose) return operands[a ? 1 : 2].evaluate(symbols);
    const int64_t b = operands[1].evaluate(symbols);
    switch (kind) {
      case kDivide: return divide(a, b);
      case kMultiply: return multiply(a, b);
      case kMin: return std::min(a, b);
      case kMax: return std::max(a, b);
      case kLess: return a < b;
      default: return a == b;
    }
  }

  std::string to_string() const {
    static constexpr const char* kNames[] = {"s", "div", "mul", "min", "max", "less", "equal", "choose"};
    return kNames[kind] + (kind == kSymbol ? std::to_string(id) : cameo::to_string(operands));
  }

  static int compare(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
    if (a == b) return 0;
    const int result = order(std::pair(a->kind, a->id), std::pair(b->kind, b->id));
    return result != 0 ? result : order(a->operands, b->operands, Dim::compare);
  }
  static bool before(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
    return compare(a, b) < 0;
  }
};

struct Dim::Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;  // These are sorted.

  static int compare_factors(const Term& a, const Term& b) { return order(a.factors, b.factors, Atom::compare); }
};

struct Dim::Terms {
  std::vector<Term> terms;  // These are sorted, and no two have the same factors.
  Range range{0, 0};
  size_t hash = 0;
  int stage = 0;
  int weight = 0;
};

Dim::Dim(Atom atom) : Dim({{1, {std::make_shared<const Atom>(std::move(atom))}}}, 0) {}

Dim::Dim(std::vector<Term> terms, int64_t constant) : constant_(constant) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return Term::compare_factors(a, b) < 0; });
  Terms sum;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = add(constant_, term.coefficient);
    } else if (!sum.terms.empty() && Term::compare_factors(sum.terms.back(), term) == 0) {
      sum.terms.back().coefficient = add(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return;

  for (const Term& term : sum.terms) {
    Range range{term.coefficient, term.coefficient};
    sum.hash = mix(sum.hash, term.coefficient);
    for (const auto& atom : term.factors) {
      range = range * atom->range;
      sum.hash = mix(mix(sum.hash, atom->kind + 1), atom->id);
      sum.stage = std::max(sum.stage, atom->stage);
      sum.weight += 1;
      for (const Dim& operand : atom->operands) {
        sum.hash = mix(sum.hash, operand.hash());
        sum.stage = std::max(sum.stage, operand.stage());
        sum.weight += operand.weight();
      }
    }
    sum.range = sum.range + range;
  }
  terms_ = std::make_shared<const Terms>(std::move(sum));
}

Dim Dim::symbol(int id, int stage, int64_t lowest, int64_t highest) {
  return Dim(Atom{Atom::kSymbol, {lowest, highest}, {}, id, stage});
}

std::vector<Dim::Term> Dim::all_terms() const {
  std::vector<Term> terms = terms_ ? terms_->terms : std::vector<Term>();
  if (constant_ != 0) terms.push_back({constant_, {}});
  return terms;
}

std::optional<int> Dim::symbol_id() const {
  if (weight() != 1 || constant_ != 0 || terms_->terms[0].coefficient != 1) return std::nullopt;
  return terms_->terms[0].factors[0]->id;
}

int Dim::stage() const { return terms_ ? terms_->stage : 0; }

int Dim::weight() const { return terms_ ? terms_->weight : 0; }

int64_t Dim::lowest() const { return terms_ ? add(terms_->range.low, constant_) : constant_; }

int64_t Dim::highest() const { return terms_ ? add(terms_->range.high, constant_) : constant_; }

size_t Dim::hash() const { return mix(terms_ ? terms_->hash : 0, constant_); }

int64_t Dim::evaluate(Ints symbols) const {
  if (!terms_) return constant_;
  int64_t sum = constant_;
  for (const Term& term : terms_->terms) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.factors) value = multiply(value, atom->evaluate(symbols));
    sum = add(sum, value);
  }
  return sum;
}

std::string Dim::to_string() const {
  if (!terms_) return std::to_string(constant_);
  std::string text;
  for (const Term& term : all_terms()) {
    std::string part = term.coefficient == 1 && !term.factors.empty() ? "" : std::to_string(term.coefficient);
    for (const auto& atom : term.factors) part += (part.empty() ? "" : "*") + atom->to_string();
    text += (text.empty() || part[0] == '-' ? "" : "+") + part;
  }
  return text;
}

int Dim::compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return order(a.constant_, b.constant_);
  if (!a.terms_ || !b.terms_) return a.terms_ ? 1 : -1;
  return order(a.terms_->terms, b.terms_->terms, [](const Term& x, const Term& y) {
    return x.coefficient != y.coefficient ? order(x.coefficient, y.coefficient) : Term::compare_factors(x, y);
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ || !b.terms_) {
    Dim sum = a.terms_ ? a : b;
    sum.constant_ = add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Dim::Term> terms = a.all_terms();
  terms.insert(terms.end(), b.terms_->terms.begin(), b.terms_->terms.end());
  return {std::move(terms), b.constant_};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const std::vector<Dim::Term> left = a.all_terms(), right = b.all_terms();
  if (a.terms_ && b.terms_ && left.size() * right.size() > kMaxExpandedTerms) {
    return Dim(Dim::Atom{Dim::Atom::kMultiply, range_of(a) * range_of(b), {a, b}});
  }
  std::vector<Dim::Term> terms;
  for (const Dim::Term& x : left) {
    for (const Dim::Term& y : right) {
      Dim::Term& term = terms.emplace_back(Dim::Term{multiply(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), Dim::Atom::before);
    }
  }
  return {std::move(terms), 0};
}

// This is long division by the divisor's leading term. The terms are in a monomial order, so the remainder shrinks.
std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const auto leading = [](const Dim& dim) { return dim.terms_ ? dim.terms_->terms.back() : dim.all_terms()[0]; };
  const Dim::Term divisor = leading(b);
  Dim quotient, remainder = a;
  for (size_t steps = 0; remainder != 0; ++steps) {
    const Dim::Term dividend = leading(remainder);
    Dim::Term term{divide(dividend.coefficient, divisor.coefficient), {}};
    std::set_difference(dividend.factors.begin(), dividend.factors.end(), divisor.factors.begin(),
                        divisor.factors.end(), std::back_inserter(term.factors), Dim::Atom::before);
    if (steps == kMaxExpandedTerms || multiply(term.coefficient, divisor.coefficient) != dividend.coefficient ||
        term.factors.size() + divisor.factors.size() != dividend.factors.size()) {
      return std::nullopt;
    }
    const Dim part({std::move(term)}, 0);
    quotient = quotient + part;
    remainder = remainder - part * b;
  }
  return quotient;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return divide(a.constant_, b.constant_);
  if (std::optional<Dim> quotient = exact_div(a, b)) return *quotient;
  if (b.terms_ || b.constant_ <= 0) {
    const Range range = a.lowest() >= 0 && b.lowest() >= 0 ? Range{0, a.highest()} : Range{kLowest, kHighest};
    return Dim(Dim::Atom{Dim::Atom::kDivide, range, {a, b}});
  }
  // Multiples of the divisor are moved out of the division, so that a size has the same form however it was reached.
  const int64_t divisor = b.constant_;
  std::vector<Dim::Term> whole, rest;
  for (Dim::Term term : a.terms_->terms) {
    const bool divisible = term.coefficient % divisor == 0;
    if (divisible) term.coefficient /= divisor;
    (divisible ? whole : rest).push_back(std::move(term));
  }
  const Dim outside(std::move(whole), divide(a.constant_, divisor));
  const int64_t left_over = a.constant_ % divisor;
  const Dim inside(std::move(rest), left_over < 0 ? left_over + divisor : left_over);
  const Range range{divide(inside.lowest(), divisor), divide(inside.highest(), divisor)};
  return outside + (range.low == range.high ? Dim(range.low) : Dim(Dim::Atom{Dim::Atom::kDivide, range, {inside, b}}));
}

Dim is_less(const Dim& a, const Dim& b) {
  if (a.highest() < b.lowest()) return 1;
  if (a.lowest() >= b.highest()) return 0;
  const Dim difference = a - b;
  if (difference.highest() < 0 || difference.lowest() >= 0) return difference.highest() < 0;
  return Dim(Dim::Atom{Dim::Atom::kLess, {0, 1}, {a, b}});
}

Dim is_equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (is_less(a, b) == 1 || is_less(b, a) == 1) return 0;
  return Dim(Dim::Atom{Dim::Atom::kEqual, {0, 1}, Dim::compare(a, b) < 0 ? Shape{a, b} : Shape{b, a}});
}

Dim min(const Dim& a, const Dim& b) {
  if (is_less(b, a) == 0) return a;
  if (is_less(a, b) == 0) return b;
  const Range range{std::min(a.lowest(), b.lowest()), std::min(a.highest(), b.highest())};
  return Dim(Dim::Atom{Dim::Atom::kMin, range, Dim::compare(a, b) < 0 ? Shape{a, b} : Shape{b, a}});
}

Dim max(const Dim& a, const Dim& b) {
  if (is_less(b, a) == 0) return b;
  if (is_less(a, b) == 0) return a;
  const Range range{std::max(a.lowest(), b.lowest()), std::max(a.highest(), b.highest())};
  return Dim(Dim::Atom{Dim::Atom::kMax, range, Dim::compare(a, b) < 0 ? Shape{a, b} : Shape{b, a}});
}

Dim choose(const Dim& condition, const Dim& then, const Dim& otherwise) {
  if (condition == 0) return otherwise;
  if (condition.constant() || then == otherwise) return then;
  const Range range{std::min(then.lowest(), otherwise.lowest()), std::max(then.highest(), otherwise.highest())};
  return Dim(Dim::Atom{Dim::Atom::kChoose, range, {condition, then, otherwise}});
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::optional<std::vector<int64_t>> constant_shape(const Shape& shape) {
  if (!std::all_of(shape.begin(), shape.end(), [](const Dim& dim) { return dim.constant(); })) return std::nullopt;
  return evaluate(shape, {});
}

std::vector<int64_t> evaluate(const Shape& shape, Ints symbols) {
  std::vector<int64_t> sizes(shape.size());
  std::transform(shape.begin(), shape.end(), sizes.begin(), [&](const Dim& dim) { return dim.evaluate(symbols); });
  return sizes;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ", ") + dim.to_string();
  return "[" + text + "]";
}

}  // namespace cameo

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cameo {

using Ints = std::span<const int64_t>;

// A Dim is an integer that may depend on symbols: a size, a stride, or an entry of a shape tensor. It is kept as a
// polynomial in a normal form, so that == recognises most equal sizes; != only means "not known to be equal".
// Arithmetic saturates.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}

  // Symbols are made by the class Symbols. A symbol of stage 0 gets its value from the inputs. One of stage N gets it
  // from the Nth op that binds symbols as it runs.
  static Dim symbol(int id, int stage, int64_t lowest, int64_t highest);

  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(constant_); }
  std::optional<int> symbol_id() const;

  int stage() const;   // Returns the first stage at which the value is known.
  int weight() const;  // Returns the size of the expression.
  int64_t lowest() const;
  int64_t highest() const;

  int64_t evaluate(Ints symbols) const;
  size_t hash() const;
  std::string to_string() const;

  friend bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);

  // Rounds down. Division by zero gives 0: rule it out with Symbols::require.
  friend Dim floor_div(const Dim& a, const Dim& b);
  // Returns the quotient, if b divides a for all values of the symbols.
  friend std::optional<Dim> exact_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);

  // Conditions are Dims that are 0 or 1: multiply for "and", take the max for "or", and subtract from 1 for "not".
  friend Dim is_less(const Dim& a, const Dim& b);
  friend Dim is_equal(const Dim& a, const Dim& b);
  friend Dim choose(const Dim& condition, const Dim& then, const Dim& otherwise);

 private:
  struct Atom;
  struct Term;
  struct Terms;

  explicit Dim(Atom atom);
  Dim(std::vector<Term> terms, int64_t constant);
  std::vector<Term> all_terms() const;
  static int compare(const Dim& a, const Dim& b);

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);

inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
inline Dim ceil_div(const Dim& a, const Dim& positive) { return floor_div(a + positive - 1, positive); }
inline Dim floor_mod(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }
inline Dim is_at_most(const Dim& a, const Dim& b) { return 1 - is_less(b, a); }

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.hash(); }
};

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> dims);
Shape dense_strides(const Shape& shape);
inline Shape to_shape(Ints sizes) { return {sizes.begin(), sizes.end()}; }
std::optional<std::vector<int64_t>> constant_shape(const Shape& shape);
std::vector<int64_t> evaluate(const Shape& shape, Ints symbols);
std::string to_string(const Shape& shape);

}  // namespace cameo

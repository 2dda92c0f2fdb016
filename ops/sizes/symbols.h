#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ops/sizes/dim.h"

namespace cameo {

// Something about the sizes that is checked once its symbols are bound.
struct Condition {
  Dim holds;

  // A request that breaks a requirement is wrong, and is told `complaint`, with a {} for each of `shown`. A guard has
  // none: a request that breaks it gets a plan that was compiled without it.
  const char* complaint = nullptr;
  std::vector<Shape> shown;
  std::string origin;

  bool is_guard() const { return complaint == nullptr; }
};

// The symbols of one graph, and what has been required and assumed of them.
class Symbols {
 public:
  struct Definition {
    int id;
    Dim value;
  };

  // A size of an input.
  Dim input();

  // A size, or with `any_sign` any integer, that the op now being added will bind when it runs.
  Dim late(bool any_sign = false);

  // Ends the op's turn to make late symbols. Returns whether it made any.
  bool close_stage();

  // `dim`, or a symbol that stands for it if it has grown too large to keep working with.
  Dim bounded(const Dim& dim);

  // Throws now if the condition is known to be false. `complaint` must be a literal.
  void require(const Dim& condition, const char* complaint, std::vector<Shape> shown = {});

  // Whether the caller may go on as if the condition held. It may not if that is known to be false, or is known only
  // in the middle of a run, when it is too late to change plans.
  bool assume(const Dim& condition);

  // Whether the two are equal by their form, or by an earlier requirement or guard.
  bool same(const Dim& a, const Dim& b) const;
  bool same(const Shape& a, const Shape& b) const;

  // NumPy's rule. Input sizes that meet here are assumed to be equal.
  Shape broadcast(const Shape& a, const Shape& b);

  // Names the part of the user's model that later requirements belong to.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  int count() const { return count_; }
  int stage() const { return stage_; }
  const std::vector<Definition>& definitions() const { return definitions_; }
  const std::vector<Condition>& conditions() const { return conditions_; }  // each may rely on those before it

 private:
  int count_ = 0;
  int stage_ = 0;
  bool stage_open_ = false;
  std::string origin_;
  std::vector<Definition> definitions_;
  std::unordered_map<Dim, Dim, DimHash> defined_;
  std::vector<Condition> conditions_;
  std::unordered_set<Dim, DimHash> known_;
};

// The message for a requirement that these values of the symbols break.
std::string complain(const Condition& condition, Ints symbols);

}  // namespace cameo

#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ops/sizes/dim.h"

namespace cameo {

// A Condition is a requirement or a guard on sizes. It is checked as soon as its symbols have values.
struct Condition {
  Dim holds;

  // A request that breaks a requirement is refused with the message `complaint`, which has a {} for each of `shown`. A
  // guard has no complaint: a request that breaks it gets a plan that was compiled without it.
  const char* complaint = nullptr;
  std::vector<Shape> shown;
  std::string origin;

  bool is_guard() const { return complaint == nullptr; }
};

// Holds the symbols of one graph, and the requirements and guards on them.
class Symbols {
 public:
  struct Definition {
    int id;
    Dim value;
  };

  // Makes a symbol for a size of an input.
  Dim input();

  // Makes a late symbol, which gets its value when the op that is now being added runs. It is a size, or any integer if
  // `any_sign` is set.
  Dim late(bool any_sign = false);

  // Marks that the current op has made all its late symbols. Returns whether it made any.
  bool close_stage();

  // Returns `dim`, or a symbol that stands for it if its expression has grown too large to work with.
  Dim bounded(const Dim& dim);

  // Adds a requirement, or throws at once if the condition is known to be false. `complaint` must be a string literal.
  void require(const Dim& condition, const char* complaint, std::vector<Shape> shown = {});

  // Returns whether the caller may go on as if the condition held, and adds a guard if one is needed. The caller may
  // not if the condition is known to be false, or becomes known only in the middle of a run, when it is too late to
  // change plans.
  bool assume(const Dim& condition);

  // Returns whether the two are equal by their form, or by an earlier requirement or guard.
  bool same(const Dim& a, const Dim& b) const;
  bool same(const Shape& a, const Shape& b) const;

  // Broadcasts by NumPy's rule. Two input sizes that meet on one axis are assumed to be equal, under a guard.
  Shape broadcast(const Shape& a, const Shape& b);

  // Names the part of the user's model that later requirements belong to.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::string& origin() const { return origin_; }

  int count() const { return count_; }
  int stage() const { return stage_; }
  const std::vector<Definition>& definitions() const { return definitions_; }
  const std::vector<Condition>& conditions() const { return conditions_; }  // Each may rely on those before it.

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

// Returns the message for a requirement that these values of the symbols break.
std::string complain(const Condition& condition, Ints symbols);

}  // namespace cameo

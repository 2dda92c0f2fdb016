#include "ops/sizes/symbols.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cameo/tensor.h"
#include "ops/fail.h"

namespace cameo {
namespace {

// No tensor has more elements (see element_count), so no axis is longer.
constexpr int64_t kLongestAxis = int64_t{1} << 48;

// This limits the size of an expression. Real exports stay below a third of it.
constexpr int kMaxWeight = 48;

template <typename Show>
std::string fill_in(std::string text, const std::vector<Shape>& shown, Show show) {
  for (const Shape& shape : shown) {
    if (const size_t place = text.find("{}"); place != std::string::npos) text.replace(place, 2, show(shape));
  }
  return text;
}

}  // namespace

Dim Symbols::input() { return Dim::symbol(count_++, 0, 0, kLongestAxis); }

Dim Symbols::late(bool any_sign) {
  using Limits = std::numeric_limits<int64_t>;
  stage_open_ = true;
  return Dim::symbol(count_++, stage_ + 1, any_sign ? Limits::min() : 0, any_sign ? Limits::max() : kLongestAxis);
}

bool Symbols::close_stage() {
  stage_ += stage_open_;
  return std::exchange(stage_open_, false);
}

Dim Symbols::bounded(const Dim& dim) {
  if (dim.weight() <= kMaxWeight) return dim;
  const auto [entry, is_new] = defined_.try_emplace(dim);
  if (is_new) {
    definitions_.push_back({count_, dim});
    entry->second = Dim::symbol(count_++, dim.stage(), dim.lowest(), dim.highest());
  }
  return entry->second;
}

void Symbols::require(const Dim& condition, const char* complaint, std::vector<Shape> shown) {
  if (condition == 0) {
    throw Error(ErrorCode::kInvalidModel,
                fill_in(complaint, shown, [](const Shape& shape) { return to_string(shape); }));
  }
  if (!condition.constant() && known_.insert(condition).second) {
    conditions_.push_back({condition, complaint, std::move(shown), origin_});
  }
}

bool Symbols::assume(const Dim& condition) {
  if (condition.constant()) return condition != 0;
  if (known_.contains(condition)) return true;
  if (condition.stage() > 0) return false;
  known_.insert(condition);
  conditions_.push_back({condition});
  return true;
}

bool Symbols::same(const Dim& a, const Dim& b) const { return a == b || known_.contains(is_equal(a, b)); }

bool Symbols::same(const Shape& a, const Shape& b) const {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [&](const Dim& x, const Dim& y) { return same(x, y); });
}

Shape Symbols::broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim &x = a[a.size() - back], &y = b[b.size() - back];
    Dim& size = result[result.size() - back];
    if (x == 1 || y == 1 || x == y) {
      size = x == 1 ? y : x;
      continue;
    }
    require(max(is_equal(x, y), max(is_equal(x, 1), is_equal(y, 1))), "the shapes {} and {} do not broadcast", {a, b});
    if (assume(is_equal(x, y)) || x.constant() || y.constant()) {
      size = x.weight() <= y.weight() ? x : y;
    } else {
      size = choose(is_equal(x, 1), y, x);
    }
  }
  return result;
}

std::string complain(const Condition& condition, Ints symbols) {
  const std::string text = fill_in(condition.complaint, condition.shown,
                                   [&](const Shape& shape) { return to_string(Ints(evaluate(shape, symbols))); });
  return condition.origin.empty() ? text : condition.origin + ": " + text;
}

}  // namespace cameo

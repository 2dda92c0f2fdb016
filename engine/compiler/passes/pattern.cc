#include "engine/compiler/passes/pattern.h"

#include <algorithm>
#include <cmath>

namespace cameo::patterns {
namespace {

// Constants are stored as float32, and often typed with five or six digits.
constexpr double kNumberTolerance = 1e-5;

bool computes(const Node* node, BinaryFn fn) {
  const Binary* binary = node ? node->op.as<Binary>() : nullptr;
  return binary && binary->fn == fn;
}

template <typename T>
void append(std::vector<T>& all, std::vector<T> more) {
  std::move(more.begin(), more.end(), std::back_inserter(all));
}

}  // namespace

Pattern Pattern::binary(BinaryFn fn, const Pattern& a, const Pattern& b) {
  Pattern result([fn](const Node& node) { return computes(&node, fn); }, {});
  if (fn == BinaryFn::kAdd || fn == BinaryFn::kMul) result.regroups_ = fn;
  for (const Pattern& operand : {a, b}) {
    const bool merges = result.regroups_ && operand.regroups_ == fn && operand.slot_ < 0;
    append(result.operands_, merges ? operand.operands_ : std::vector{operand});
  }
  return result;
}

Pattern Pattern::scalar(Var var) {
  Pattern result(var);
  result.kind_ = Kind::kScalar;
  return result;
}

Pattern Pattern::either(const Pattern& a, const Pattern& b) {
  Pattern result(nullptr, {a, b});
  result.kind_ = Kind::kEither;
  return result;
}

Pattern Pattern::as(Var var) const {
  Pattern result = *this;
  result.slot_ = var.slot;
  return result;
}

Pattern apply(UnaryFn fn, const Pattern& x) {
  return {[fn](const Node& node) { return node.op.as<Unary>() && node.op.as<Unary>()->fn == fn; }, {x}};
}

std::optional<Match> Pattern::match(Value* value) const {
  Matches matches = extend({}, value);
  return matches.empty() ? std::nullopt : std::optional(std::move(matches[0]));
}

// Returns every way in which `match` can go on to cover `value`.
Pattern::Matches Pattern::extend(Match match, Value* value) const {
  if (slot_ >= 0) {
    if (match.slots[slot_] && match.slots[slot_] != value) return {};
    match.slots[slot_] = value;
  }
  switch (kind_) {
    case Kind::kVar: return {match};
    case Kind::kScalar: return value->scalar() ? Matches{match} : Matches();
    case Kind::kNumber: {
      const std::optional<double> number = value->scalar();
      const double tolerance = number_ == static_cast<float>(number_) ? 0 : kNumberTolerance * std::abs(number_);
      return number && std::abs(*number - number_) <= tolerance ? Matches{match} : Matches();
    }
    case Kind::kEither: {
      Matches matches = operands_[0].extend(match, value);
      append(matches, operands_[1].extend(match, value));
      return matches;
    }
    case Kind::kOp: break;
  }
  Node* node = value->producer;
  if (!node || !test_(*node)) return {};
  match.nodes.push_back(node);
  return node->op.commutative() ? extend_regrouped(match, node->inputs) : extend_in_order(match, node->inputs);
}

Pattern::Matches Pattern::extend_in_order(const Match& match, const Values& values) const {
  Matches matches(values.size() == operands_.size(), match);
  for (size_t i = 0; i < values.size() && !matches.empty(); ++i) {
    Matches longer;
    for (Match& partial : matches) append(longer, operands_[i].extend(std::move(partial), values[i]));
    matches = std::move(longer);
  }
  return matches;
}

// Opens nested sums or products until there is a value for each operand, then tries them in every order.
Pattern::Matches Pattern::extend_regrouped(const Match& match, Values values) const {
  Matches matches;
  if (values.size() == operands_.size()) {
    const auto by_id = [](const Value* a, const Value* b) { return a->id < b->id; };
    std::sort(values.begin(), values.end(), by_id);
    do {
      append(matches, extend_in_order(match, values));
    } while (std::next_permutation(values.begin(), values.end(), by_id));
    return matches;
  }
  for (size_t i = 0; i < values.size() && regroups_; ++i) {
    Node* inner = values[i]->producer;
    if (!computes(inner, *regroups_)) continue;
    Match deeper = match;
    deeper.nodes.push_back(inner);
    Values opened = values;
    opened[i] = inner->inputs[0];
    opened.push_back(inner->inputs[1]);
    append(matches, extend_regrouped(deeper, std::move(opened)));
  }
  return matches;
}

}  // namespace cameo::patterns

#include "engine/compiler/passes/exactness.h"

#include <algorithm>
#include <bit>

#include "ops/composites/activation.h"
#include "ops/composites/normalize.h"

namespace cameo {
namespace {

bool rounds_anyway(const Op& op) {
  using enum UnaryFn;
  if (const Unary* unary = op.as<Unary>()) {
    return unary->fn == kExp || unary->fn == kErf || unary->fn == kSigmoid || unary->fn == kTanh;
  }
  return op.is(OpClass::kContraction) || op.as<Softmax>() || op.as<Norm>() || op.as<Activation>();
}

// Returns whether a small error in an input makes only a small error in the result.
bool is_continuous(const Op& op) {
  using enum BinaryFn;
  if (const Binary* binary = op.as<Binary>()) {
    return std::ranges::count(std::initializer_list{kAdd, kSub, kMul, kDiv, kMax, kMin}, binary->fn) > 0;
  }
  return op.is(OpClass::kView) || op.is(OpClass::kGather) || op.is(OpClass::kReduce) || op.as<Select>();
}

}  // namespace

bool may_be_tested(const Value* value) {
  // This limit keeps the time from growing with the square of the graph's length.
  constexpr size_t kMostVisits = 256;
  std::vector<const Value*> reached{value};
  for (size_t next = 0, visits = 0; next < reached.size(); ++next) {
    if (reached[next]->is_output) return true;
    for (const Node* reader : reached[next]->readers) {
      if (++visits > kMostVisits) return true;
      if (rounds_anyway(reader->op)) continue;
      if (!is_continuous(reader->op) || reader->outputs.size() != 1) return true;
      if (std::ranges::count(reached, reader->outputs[0]) == 0) reached.push_back(reader->outputs[0]);
    }
  }
  return false;
}

bool has_few_bits(Constant& weights) {
  constexpr uint32_t kLastBits = 0xF;
  const Tensor numbers = weights.load();
  return std::ranges::all_of(numbers.values<float>(),
                             [](float weight) { return (std::bit_cast<uint32_t>(weight) & kLastBits) == 0; });
}

}  // namespace cameo

#include "engine/plan/work.h"

#include <algorithm>

#include "ops/composites/attention.h"

namespace cameo {
namespace {

Dim flops_of(const Op& op, const Types& inputs, const Types& outputs) {
  if (outputs.empty() || op.is(OpClass::kGather) || op.is(OpClass::kView)) return 0;
  const Shape& output = outputs[0].shape;
  if (!op.is(OpClass::kContraction) || inputs.size() < 2) return product(output);
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  if (op.as<Attention>()) return 2 * product(std::span(a).first(3)) * b[2] * (a[3] + output[3]);
  return 2 * product(output) * (op.name().starts_with("Conv") ? product(std::span(b).subspan(1)) : a.back());
}

}  // namespace

int64_t bytes_of(const Type& type, Ints symbols) {
  // So that sums cannot overflow.
  constexpr int64_t kHuge = int64_t{1} << 48;
  return std::clamp<int64_t>(product(type.shape).evaluate(symbols), 0, kHuge) *
         static_cast<int64_t>(size_of(type.dtype));
}

Work work_of(const Op& op, const Types& inputs, const Types& outputs, Ints symbols) {
  if (op.is(OpClass::kView)) return {};
  int64_t read = 0, written = 0;
  for (const Type& type : inputs) read += bytes_of(type, symbols);
  for (const Type& type : outputs) written += bytes_of(type, symbols);
  return {flops_of(op, inputs, outputs).evaluate(symbols),
          written + (op.is(OpClass::kGather) ? std::min(read, written) : read)};
}

std::vector<int64_t> typical_values(const Symbols& symbols) {
  constexpr int64_t kTypicalSize = 64;
  std::vector<int64_t> typical(symbols.count(), kTypicalSize);
  for (const auto& [id, value] : symbols.definitions()) typical[id] = value.evaluate(typical);
  return typical;
}

}  // namespace cameo

#include "ops/primitives/bounds.h"

#include "ops/fail.h"

namespace cameo {

Types CheckBounds::infer(const Types& in, Symbols&) const {
  expect(in[0].dtype == DType::kInt64, "expected int64, not {}", to_string(in[0]));
  return {in[0]};
}

void CheckBounds::evaluate(const Call& call) const {
  const int64_t low = lowest.evaluate(call.symbols), high = highest.evaluate(call.symbols);
  for (int64_t i = 0, count = call.in[0].size(); i < count; ++i) {
    const int64_t number = call.out[0].as<int64_t>()[i] = call.in[0].as<int64_t>()[i];
    if (number < low || number > high) {
      fail(ErrorCode::kInvalidInput, "{} in '{}' is out of range: it must lie in [{}, {}]", number, name, low, high);
    }
  }
}

}  // namespace cameo

#include "ops/primitives/sizes.h"

#include <numeric>

#include "ops/primitives/numbers.h"

namespace cameo {

void SizeValues::evaluate(const Call& call) const {
  for (int64_t i = 0; i < entries.size(); ++i) store(call.out[0], i, entries[i].evaluate(call.symbols));
}

void ReadSizes::evaluate(const Call& call) const {
  for (size_t i = 0; i < symbols.size(); ++i) call.symbols[*symbols[i].symbol_id()] = call.in[0].as<int64_t>()[i];
}

void Iota::evaluate(const Call& call) const {
  int64_t* values = call.out[0].as<int64_t>();
  std::iota(values, values + call.out[0].size(), int64_t{0});
}

}  // namespace cameo

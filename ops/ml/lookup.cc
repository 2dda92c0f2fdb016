#include "ops/ml/lookup.h"

#include <algorithm>

#include "ops/fail.h"

namespace cameo {

Types Find::infer(const Types& in, Symbols&) const {
  expect(in[0].dtype == in[1].dtype, "cannot look up {} among keys of {}", name_of(in[0].dtype), name_of(in[1].dtype));
  return {{DType::kInt64, in[0].shape}};
}

void Find::evaluate(const Call& call) const {
  with_key_type(call.in[0].dtype, [&]<typename T>(const T&) {
    const std::span<const T> keys(call.in[1].as<T>(), call.in[1].size());
    for (int64_t i = 0; i < call.in[0].size(); ++i) {
      const T& x = call.in[0].as<T>()[i];
      checkpoint(50);
      const auto at = std::lower_bound(keys.begin(), keys.end(), x, comes_before<T>);
      const bool found = at != keys.end() && !comes_before(x, *at);
      if (!found && required) fail(ErrorCode::kInvalidInput, "'{}' is not among the {} known values", x, keys.size());
      call.out[0].as<int64_t>()[i] = (found ? at : keys.end()) - keys.begin();
    }
  });
}

Types MapEntries::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kMap, "it takes a map, not {}", to_string(in[0]));
  const Dim count = symbols.late();
  return {{keys, {count}}, {values, {count}}};
}

Tensors MapEntries::produce(const Tensors& in) const {
  const std::span<const Tensor> parts = in[0].values<Tensor>();
  if (parts.size() != 2 || parts[0].size() != parts[1].size()) {
    fail(ErrorCode::kInvalidInput, "a map must have one value for each key");
  }
  return {parts[0].reshaped({parts[0].size()}).cast(keys), parts[1].reshaped({parts[0].size()}).cast(values)};
}

}  // namespace cameo

#include "ops/composites/chain.h"

#include <algorithm>

#include "ops/composites/activation.h"
#include "ops/primitives/views.h"

namespace cameo {

Types Chain::infer(const Types& in, Symbols& symbols) const {
  Types types = in;
  for (const Link& link : links) types.push_back(link.op.infer(permuted(types, link.operands), symbols)[0]);
  return {types.back()};
}

Exprs Chain::expand(const Exprs& in) const {
  Exprs values = in;
  for (const Link& link : links) values.push_back(emit(link.op, permuted(values, link.operands)));
  return {values.back()};
}

Chain Chain::of(const Op& op, int inputs) {
  return op.as<Chain>() ? *op.as<Chain>() : Chain{{{op, identity_order(inputs)}}};
}

bool Chain::can_hold(const Op& op, const Types& inputs, const Type& result) {
  const auto fits = [](const Type& type) { return type.dtype == DType::kFloat32 || type.dtype == DType::kBool; };
  return (op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>() || op.as<Activation>() ||
          op.as<Chain>()) &&
         fits(result) && std::all_of(inputs.begin(), inputs.end(), fits);
}

}  // namespace cameo

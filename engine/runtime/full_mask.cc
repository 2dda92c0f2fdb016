#include "engine/runtime/full_mask.h"

#include <algorithm>

namespace cameo {

std::optional<int> find_attention_mask(const ModelInfo& info) {
  const auto mask = std::ranges::find(info.inputs, "attention_mask", &Port::name);
  if (mask == info.inputs.end()) return std::nullopt;
  return static_cast<int>(mask - info.inputs.begin());
}

bool is_full_mask(const Tensor* mask) {
  return mask && mask->dtype() == DType::kInt64 && mask->rank() == 2 &&
         std::ranges::count(mask->values<int64_t>(), 1) == mask->size();
}

Subgraph with_full_mask_switch(Subgraph model, int mask) {
  model.parameters.emplace_back();
  model.body = [body = std::move(model.body), mask](Builder& builder, const Exprs& inputs) {
    Exprs own(inputs.begin(), inputs.end() - 1);
    // The ones are computed, because a constant would be broadcast on the host and then uploaded.
    if (inputs.back()) own[mask] = broadcast(minimum(builder.iota(own[mask].dim(1)) + 1, 1), own[mask].shape());
    return body(builder, own);
  };
  return model;
}

}  // namespace cameo

#pragma once

#include <optional>

#include "cameo/model_info.h"
#include "engine/graph/control.h"

// A decoder's attention mask has an entry for every position, so uploading it would cost more with each step. It
// usually hides nothing, and a device can then make the ones itself.
namespace cameo {

std::optional<int> find_attention_mask(const ModelInfo& info);

bool is_full_mask(const Tensor* mask);

// Returns the model with one more optional input. A request that gives it gets a plan that reads only the shape of
// the input `mask`, and takes all of its entries to be 1.
Subgraph with_full_mask_switch(Subgraph model, int mask);

}  // namespace cameo

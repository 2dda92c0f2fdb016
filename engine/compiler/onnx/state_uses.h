#pragma once

#include <vector>

#include "cameo/model_options.h"
#include "engine/compiler/onnx/file/syntax.h"

namespace cameo::onnx {

// A StateUse says what a graph does with a state input, such as a KV cache. The shape of the initial state follows from
// it.
struct StateUse {
  // This is the dynamic axis along which new entries are appended to the state, or -1 if there is none.
  int joined_axis = -1;
  bool keeps_joined = false;  // The joined tensor, or a part of it, becomes the next state.
  // A Concat or an attention checks the state's other axes against those of the request.
  bool is_concatenated = false;
  bool is_recurrent = false;  // A recurrent cell starts from the state, so its dynamic axis is the batch.
};

// Follows each pair's input through the operators that only move or scale data. Gives one result for each pair.
std::vector<StateUse> find_state_uses(const GraphDef& graph, const std::vector<StatePair>& pairs);

}  // namespace cameo::onnx

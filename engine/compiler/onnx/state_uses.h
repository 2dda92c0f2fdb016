#pragma once

#include <vector>

#include "cameo/model_options.h"
#include "engine/compiler/onnx/file/syntax.h"

namespace cameo::onnx {

// What a graph does with an input that is state, as far as that tells which shape the state starts with.
struct StateUse {
  int joined_axis = -1;          // The open axis along which new entries are appended to it, if any.
  bool keeps_joined = false;     // The joined tensor, or a part of it, becomes the next state.
  bool is_concatenated = false;  // A Concat or an attention checks its other axes against those of the request.
  bool is_recurrent = false;     // A recurrent cell starts from it, so its open axis is the batch.
};

// Follows each pair's input through the operators that only move or scale data. Gives one result for each pair.
std::vector<StateUse> find_state_uses(const GraphDef& graph, const std::vector<StatePair>& pairs);

}  // namespace cameo::onnx

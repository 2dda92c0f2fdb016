#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

enum class Cell { kPlain, kGru, kLstm };

// ONNX's RNN, GRU or LSTM with the node's attributes and inputs, but with these in place of its W and R.
Exprs recurrent_layer(const Operation& node, Cell cell, Expr weights, Expr recurrence);

}  // namespace cameo::onnx

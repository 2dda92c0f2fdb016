#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

enum class Cell { kPlain, kGru, kLstm };

// Computes ONNX's RNN, GRU or LSTM from the node's attributes and inputs, but with `weights` and `recurrence` in place
// of its inputs W and R.
Exprs recurrent_layer(const Operation& node, Cell cell, Expr weights, Expr recurrence);

}  // namespace cameo::onnx

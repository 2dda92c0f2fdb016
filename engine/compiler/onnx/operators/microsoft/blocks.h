#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// Reads an attribute that gives the bit width of packed numbers, which must be 2, 4 or 8.
int bit_width(const Operation& node, std::string_view name, int otherwise = 4);

// Unpacks `count` numbers from each row of packed bytes, whose last byte may be partly unused.
Expr unpack_rows(Expr bytes, int bits, const Dim& count);

// Multiplies `a` by the transpose of packed weights. The scales are [N, blocks], one for each block of a row. The zero
// points are packed like the weights or are floats; if `zeros` is null, they are the middle of the range.
Expr block_matmul(Expr a, Expr weights, Expr scales, Expr zeros, int bits, bool may_round = false);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operation.h"

namespace cameo::onnx {

// An attribute that gives the width of packed numbers: 2, 4 or 8.
int bit_width(const Operation& node, std::string_view name, int otherwise = 4);

// `count` numbers from each row of packed bytes, whose last byte may be partly unused.
Expr unpack_rows(Expr bytes, int bits, const Dim& count);

// a times the transpose of packed weights, with one scale for each block of a row: [N, blocks]. The zero points are
// packed like the weights or are floats; if null, they are the middle of the range.
Expr block_matmul(Expr a, Expr weights, Expr scales, Expr zeros, int bits, bool may_round = false);

}  // namespace cameo::onnx

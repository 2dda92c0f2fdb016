#pragma once

#include "ops/expr.h"

// These functions check inputs that would otherwise broadcast or wrap around, so that a wrong request gets an error
// instead of an answer.
namespace cameo::onnx {

// Returns x, and requires it to have this shape. `complaint` is the error message: a string literal with one {} for the
// actual shape and one for the expected shape.
Expr with_shape(Expr x, const Shape& shape, const char* complaint);

// Returns x as int64. A run fails unless every element lies in [lowest, highest], and the error calls the input `name`.
Expr within(Expr x, const Dim& lowest, const Dim& highest, std::string name);

// Returns the rows of `table` at these indices. Unlike in Gather, a negative index is an error.
Expr look_up(Expr table, Expr indices, std::string name);

}  // namespace cameo::onnx

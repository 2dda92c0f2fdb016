#pragma once

#include "ops/expr.h"

// Checks on inputs that would otherwise broadcast or wrap round, and so give an answer to a request that is wrong.
namespace cameo::onnx {

// Gives x, which must have this shape. `complaint` is a literal with a {} for the shape given and one for that wanted.
Expr with_shape(Expr x, const Shape& shape, const char* complaint);

// Gives the integers of the input with this name as int64. A run fails unless they lie in [lowest, highest].
Expr within(Expr x, const Dim& lowest, const Dim& highest, std::string name);

// The rows of a table that an input chooses. Unlike in Gather, a negative index is an error.
Expr look_up(Expr table, Expr indices, std::string name);

}  // namespace cameo::onnx

#pragma once

#include "engine/compiler/onnx/operator_table.h"

// The lowerings share these helpers, in addition to the expressions of ops/expr.h. Axes here count from the front.
namespace cameo::onnx {

// sub_shape() returns the axes [first, last) of a shape, and joined() concatenates two shapes.
Shape sub_shape(const Shape& shape, int first, int last = kMaxRank);
Shape joined(Shape front, const Shape& back);
std::vector<int> axes_from(int first, int last);

// These make constants with the element type of `like`.
Expr full(Expr like, Shape shape, double number);
Expr scalar_size(Expr like, const Dim& size);

// Returns 0, 1, ... as int64, followed by `trailing` axes of size 1. The result thus broadcasts along an axis that has
// that many axes after it.
Expr positions(Builder& builder, const Dim& count, int trailing = 0);
Builder& builder_of(Expr x);

// Casts floats to at least float32, and integers to float64, for formulas that need real numbers.
Expr as_real(Expr x);

// Casts x, without losing any value, to one of the four types that most kernels take: float32, float64, int64 or
// uint64.
Expr as_wide(Expr x);

Expr as_indices(Expr x);

// merge_axes() turns the axes [first, last) into one, and split_axis() turns one axis into several.
Expr merge_axes(Expr x, int first, int last);
Expr split_axis(Expr x, int axis, const Shape& sizes);
Expr move_axis(Expr x, int from, int to);
Expr flip(Expr x, int axis);

// Takes entry `index` of an axis, and drops that axis.
Expr pick(Expr x, int axis, const Dim& index);

// Repeats each entry of an axis `times` times in a row.
Expr repeat(Expr x, int axis, const Dim& times);

// Adds copies of a scalar at both ends of an axis. A negative amount crops.
Expr pad(Expr x, int axis, const Dim& before, const Dim& after, Expr filler);

// Shapes a vector with one value for each channel to broadcast over a tensor [N, C, ...] of this rank.
Expr per_channel(Expr values, int rank);

// Checks `index` against `length`, lets a negative one count from the end, and gives base * length + index.
Expr locate(Expr base, const Dim& length, Expr index);

// gather_elements() works like numpy.take_along_axis. element_places() returns the flat positions that it reads in data
// of this shape.
Expr gather_elements(Expr data, Expr indices, int axis);
Expr element_places(const Shape& shape, Expr indices, int axis);

// Works like element_places(), but leaves out the last axes if the indices only repeat along them, so that whole rows
// can be copied at once.
Expr row_places(const Shape& shape, Expr indices, int axis);

// Returns the position of the first largest value along an axis, which stays with size 1. NaN counts as the largest.
Expr arg_max(Expr x, int axis);

}  // namespace cameo::onnx

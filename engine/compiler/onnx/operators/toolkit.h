#pragma once

#include "engine/compiler/onnx/operator_table.h"

// What lowerings share, beyond the expressions of ops/expr.h. Axes here count from the front.
namespace cameo::onnx {

// The axes [first, last) of a shape; and two shapes end to end.
Shape sub_shape(const Shape& shape, int first, int last = kMaxRank);
Shape joined(Shape front, const Shape& back);
std::vector<int> axes_from(int first, int last);

// Constants of the type of `like`.
Expr full(Expr like, Shape shape, double number);
Expr scalar_size(Expr like, const Dim& size);

// 0, 1, ... as int64, on the first of `1 + trailing` axes, so that it broadcasts along an axis with that many after it.
Expr positions(Builder& builder, const Dim& count, int trailing = 0);
Builder& builder_of(Expr x);

// Floats in at least float32, and integers in float64, for formulas that need real numbers.
Expr as_real(Expr x);

// One of the four types that most kernels take (float32, float64, int64, uint64), with every value kept.
Expr as_wide(Expr x);

Expr as_indices(Expr x);

// The axes [first, last) as one, and one axis as several.
Expr merge_axes(Expr x, int first, int last);
Expr split_axis(Expr x, int axis, const Shape& sizes);
Expr move_axis(Expr x, int from, int to);
Expr flip(Expr x, int axis);

// Entry `index` of an axis, which is dropped.
Expr pick(Expr x, int axis, const Dim& index);

// Each entry of an axis `times` times in a row.
Expr repeat(Expr x, int axis, const Dim& times);

// Adds copies of a scalar at both ends of an axis. A negative amount crops.
Expr pad(Expr x, int axis, const Dim& before, const Dim& after, Expr filler);

// A vector of one value for each channel, shaped to broadcast over [N, C, ...] of this rank.
Expr per_channel(Expr values, int rank);

// Checks `index` against `length`, lets a negative one count from the end, and gives base * length + index.
Expr locate(Expr base, const Dim& length, Expr index);

// As numpy.take_along_axis; and the flat positions that it reads in data of this shape.
Expr gather_elements(Expr data, Expr indices, int axis);
Expr element_places(const Shape& shape, Expr indices, int axis);

// Likewise, but without the last axes if the indices only repeat along them, so that whole rows can move at once.
Expr row_places(const Shape& shape, Expr indices, int axis);

// The position of the first largest value along an axis, which stays with size 1. NaN is larger than all.
Expr arg_max(Expr x, int axis);

}  // namespace cameo::onnx

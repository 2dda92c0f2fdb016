#pragma once

#include "engine/compiler/onnx/operators/toolkit.h"

// The lowerings of the ai.onnx.ml operators share these helpers.
namespace cameo::onnx {

// Returns the first input as [rows, features] of this type. A vector is one row.
Expr feature_rows(const Operation& node, DType dtype = DType::kFloat32);

// Returns a list attribute of floats, integers or strings, or a tensor attribute, as a vector.
Tensor list_attribute(const Operation& node, std::string_view name);

// Returns the first of these attributes that has any entries. Throws if none has.
Tensor first_list_attribute(const Operation& node, std::initializer_list<std::string_view> names);

// Returns an attribute that is a list of floats as a constant.
Expr float_list(const Operation& node, std::string_view name);

// Applies one of the "post_transform" functions to rows of scores.
Expr transform_scores(Expr scores, std::string_view transform);

// Returns a classifier's outputs: each row's best label, and its transformed scores.
Exprs classify(const Operation& node, Expr scores);

// Returns the labels of a classifier.
Tensor class_labels(const Operation& node);

// Returns the scores of two classes, given the margin of the second class, [N, 1].
inline Expr both_margins(Expr margin) { return concat({-margin, margin}, 1); }

}  // namespace cameo::onnx

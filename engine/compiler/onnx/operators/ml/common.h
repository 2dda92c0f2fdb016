#pragma once

#include "engine/compiler/onnx/operators/toolkit.h"

// What the operators of ai.onnx.ml share.
namespace cameo::onnx {

// The first input as [rows, features] of this type. A vector is one row.
Expr feature_rows(const Operation& node, DType dtype = DType::kFloat32);

// A list attribute of floats, integers or strings, or a tensor attribute, as a vector.
Tensor list_attribute(const Operation& node, std::string_view name);

// The first of these attributes that has any entries. Throws if none has.
Tensor first_list_attribute(const Operation& node, std::initializer_list<std::string_view> names);

// A list of floats as a constant.
Expr float_list(const Operation& node, std::string_view name);

// Applies one of the "post_transform" functions to rows of scores.
Expr transform_scores(Expr scores, std::string_view transform);

// A classifier's outputs: each row's best label, and its transformed scores.
Exprs classify(const Operation& node, Expr scores);

// The labels of a classifier.
Tensor class_labels(const Operation& node);

// The scores of two classes from one margin for the second, [N, 1].
inline Expr both_margins(Expr margin) { return concat({-margin, margin}, 1); }

}  // namespace cameo::onnx

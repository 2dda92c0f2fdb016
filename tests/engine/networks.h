#pragma once

#include "tests/engine/harness.h"

// Small networks with seeded weights, spelled in primitives as exporters spell them.
namespace cameo::tests {

inline constexpr int64_t kHidden = 48;

Expr dense_layer(Builder& builder, Random& random, Expr x, int64_t columns);
Expr layer_norm(Builder& builder, Random& random, Expr x);

// Adds a convolution with a bias, on [N, C, H, W].
Expr conv_layer(Builder& builder, Random& random, Expr x, int64_t channels, const Conv& conv);

// Two transformer layers on [batch, length, kHidden].
Expr encoder(Builder& builder, const Exprs& inputs);
Type encoder_input();

// Every kind of convolution, a pooling, a Concat and a classifier, on [batch, 3, height, width].
Expr image_classifier(Builder& builder, const Exprs& inputs);
Type classifier_input();

}  // namespace cameo::tests

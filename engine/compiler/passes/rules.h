#pragma once

#include "engine/compiler/passes/rewrite.h"

namespace cameo {

// Rewrites equivalent computations into one canonical form, so that fusions need to match only that form.
Rules canonical_rules();

// Folds the ops on large constants, such as weights, which the builder leaves unfolded.
Rules folding_rules();

// Moves transposes downstream until they meet their inverse. That keeps convolution regions channels-last.
Rules layout_rules();

Rules activation_rules();
Rules norm_rules();
Rules attention_rules();

// Keeps quantized values as integers through products and sums.
Rules quantization_rules();

// Quantizes the weights of matrix products, for Precision::kInt8.
Rules int8_precision_rules();

// Turns matrix products and convolutions with constant weights into Linear and ConvLayer ops, and moves the ops that
// follow them into their epilogues.
Rules layer_rules();

Rules chain_rules();

// Where only one entry of an axis is read, such as the class token, computes only that.
void narrow_to_slices(Graph& graph);

// Merges equal constants and equal nodes.
void merge_duplicates(Graph& graph);

// Computes in float32 what the graph computes in 16-bit floats. A value is rounded to 16 bits only where that could
// change more than a rounding error, or where it leaves the graph.
void widen_half_floats(Graph& graph);

}  // namespace cameo

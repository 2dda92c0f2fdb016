#pragma once

#include "engine/compiler/passes/rewrite.h"

namespace cameo {

// Gives each computation one spelling, so that fusions need to know only that.
Rules canonical_rules();

// Folds what the builder left: ops on weights.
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

// Makes layers of contractions with constant weights, and moves what follows them into their epilogues.
Rules layer_rules();

Rules chain_rules();

// Where only one entry of an axis is read, such as the class token, computes only that.
void narrow_to_slices(Graph& graph);

// Merges equal constants and equal nodes.
void merge_duplicates(Graph& graph);

// Computes in float32 what the graph computes in 16-bit floats, and rounds only those values that must be.
void widen_half_floats(Graph& graph);

}  // namespace cameo

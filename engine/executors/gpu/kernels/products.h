#pragma once

#include "kernels.h"

namespace cameo::gpu {

// Returns whether a BLAS library can take the matrices of the last two axes with the strides that they have.
bool is_blas_operand(const cameo_tensor& tensor, bool may_be_transposed = true);

// Computes c = a x b in as few batched products as the strides allow. The leading axes broadcast, and the depth must
// not be 0.
void multiply(Gpu& gpu, const cameo_tensor& a, const cameo_tensor& b, const cameo_tensor& c, cameo_precision precision);

// Applies the scale, bias, residual, clamp and activation of a Linear or a Conv to its sums.
class Epilogue {
 public:
  // Declines the node if its epilogue has a mode that is not known here.
  explicit Epilogue(const Node& node);

  void compile(Gpu& gpu);

  // Works in place on the call's output.
  void enqueue(Gpu& gpu, const cameo_call& call) const;

 private:
  int residual_;
  int activation_;
  float low_;
  float high_;
  bool changes_nothing_;
  Program program_ = nullptr;
};

}  // namespace cameo::gpu

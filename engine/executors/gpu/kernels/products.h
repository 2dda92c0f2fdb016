#pragma once

#include "kernels.h"

namespace cameo::gpu {

// Whether the matrices of the last two axes, and the steps between them, are of the kind that a library takes.
bool is_blas_operand(const cameo_tensor& tensor, bool may_be_transposed = true);

// c = a x b, as few batched products as their strides allow. The leading axes broadcast, and the depth is not 0.
void multiply(Gpu& gpu, const cameo_tensor& a, const cameo_tensor& b, const cameo_tensor& c, cameo_precision precision);

// What Linear and Conv do with their sums.
class Epilogue {
 public:
  // Declines the node if it does not know all of it.
  explicit Epilogue(const Node& node);

  void compile(Gpu& gpu);

  // In place, on the call's output.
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

#pragma once

#include <cublasLt.h>

#include <map>

#include "calls.h"

namespace cameo::gpu {

// Multiplies matrices with cuBLASLt.
class Blas {
 public:
  Blas(CUstream stream, Workspace workspace);

  void multiply(const Product& product);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Recipe {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout a, b, c;
    cublasLtMatmulAlgo_t algorithm;
  };

  std::unique_ptr<Recipe> prepare(const Product& product) const;

  CUstream stream_;
  Workspace workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<std::array<int64_t, 16>, std::unique_ptr<Recipe>> recipes_;
};

}  // namespace cameo::gpu

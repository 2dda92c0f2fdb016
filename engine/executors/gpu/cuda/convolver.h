#pragma once

#include <cudnn.h>

#include <map>
#include <optional>

#include "calls.h"

namespace cameo::gpu {

// Runs convolutions with cuDNN.
class Convolver {
 public:
  Convolver(CUstream stream, Workspace workspace);

  // Returns false if cuDNN has no algorithm for it.
  bool convolve(const Convolution& convolution);

 private:
  struct Recipe {
    Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x, y;
    Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w;
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> window;
    std::optional<cudnnConvolutionFwdAlgo_t> algorithm;
  };

  std::unique_ptr<Recipe> prepare(const Convolution::Geometry& geometry) const;
  std::optional<cudnnConvolutionFwdAlgo_t> choose_algorithm(const Recipe& recipe) const;

  Workspace workspace_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<Convolution::Geometry, std::unique_ptr<Recipe>> recipes_;
};

}  // namespace cameo::gpu

#include "convolver.h"

namespace cameo::gpu {
namespace {

void check(cudnnStatus_t status, const char* function) {
  if (status != CUDNN_STATUS_SUCCESS) fail(CAMEO_FAILED, "{}: {}", function, cudnnGetErrorString(status));
}

// cuDNN 9 has several statuses for this, which share a category.
bool is_unsupported(cudnnStatus_t status) { return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED; }

// The other algorithms transform their operands, which spreads a NaN to its neighbours and rounds more.
bool sums_plainly(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM || algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM;
}

}  // namespace

Convolver::Convolver(CUstream stream, Workspace workspace) : workspace_(workspace) {
  CALL(cudnnCreate, handle_.place());
  CALL(cudnnSetStream, handle_, stream);
}

std::unique_ptr<Convolver::Recipe> Convolver::prepare(const Convolution::Geometry& g) const {
  auto recipe = std::make_unique<Recipe>();
  CALL(cudnnCreateTensorDescriptor, recipe->x.place());
  CALL(cudnnCreateTensorDescriptor, recipe->y.place());
  CALL(cudnnCreateFilterDescriptor, recipe->w.place());
  CALL(cudnnCreateConvolutionDescriptor, recipe->window.place());
  CALL(cudnnSetTensor4dDescriptor, recipe->x, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, g.batch, g.channels, g.size[0],
       g.size[1]);
  CALL(cudnnSetTensor4dDescriptor, recipe->y, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, g.batch, g.filters, g.positions[0],
       g.positions[1]);
  CALL(cudnnSetFilter4dDescriptor, recipe->w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, g.filters, g.channels / g.groups,
       g.kernel[0], g.kernel[1]);
  CALL(cudnnSetConvolution2dDescriptor, recipe->window, g.pads[0], g.pads[1], g.strides[0], g.strides[1],
       g.dilations[0], g.dilations[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CALL(cudnnSetConvolutionGroupCount, recipe->window, g.groups);
  // cuDNN's default math allows TF32. For float32 data it offers no bf16, and its float16 has too small a range to
  // stand in for that.
  CALL(cudnnSetConvolutionMathType, recipe->window,
       g.precision == CAMEO_PRECISION_F32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH);
  recipe->algorithm = choose_algorithm(*recipe);
  return recipe;
}

// Only the algorithm is taken from a candidate. The kind of arithmetic stays as the descriptor has it.
std::optional<cudnnConvolutionFwdAlgo_t> Convolver::choose_algorithm(const Recipe& recipe) const {
  std::array<cudnnConvolutionFwdAlgoPerf_t, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> candidates{};
  int count = 0;
  const cudnnStatus_t listed = cudnnGetConvolutionForwardAlgorithm_v7(
      handle_, recipe.x, recipe.w, recipe.window, recipe.y, candidates.size(), &count, candidates.data());
  if (is_unsupported(listed)) return std::nullopt;
  check(listed, "cudnnGetConvolutionForwardAlgorithm_v7");
  for (const cudnnConvolutionFwdAlgoPerf_t& candidate : std::span(candidates).first(count)) {
    if (candidate.status != CUDNN_STATUS_SUCCESS || !sums_plainly(candidate.algo)) continue;
    size_t bytes = 0;
    const cudnnStatus_t sized = cudnnGetConvolutionForwardWorkspaceSize(handle_, recipe.x, recipe.w, recipe.window,
                                                                        recipe.y, candidate.algo, &bytes);
    if (is_unsupported(sized)) continue;
    check(sized, "cudnnGetConvolutionForwardWorkspaceSize");
    if (bytes <= workspace_.bytes) return candidate.algo;
  }
  return std::nullopt;
}

bool Convolver::convolve(const Convolution& c) {
  // cuDNN's fast kernels need this alignment, and it cannot be told to expect less. Only a slice of a tensor can lack
  // it.
  constexpr uintptr_t kAlignment = 16;
  for (const void* data : {c.x, c.w, c.y}) {
    if (reinterpret_cast<uintptr_t>(data) % kAlignment != 0) return false;
  }
  std::unique_ptr<Recipe>& recipe = cached(recipes_, c.geometry);
  if (!recipe) recipe = prepare(c.geometry);
  if (!recipe->algorithm) return false;
  const float one = 1, zero = 0;
  CALL(cudnnConvolutionForward, handle_, &one, recipe->x, c.x, recipe->w, c.w, recipe->window, *recipe->algorithm,
       workspace_.data, workspace_.bytes, &zero, recipe->y, c.y);
  return true;
}

}  // namespace cameo::gpu

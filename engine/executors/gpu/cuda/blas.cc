// cuBLASLt is column-major, so it sees the transpose of each matrix. It is therefore asked for b' x a' = c'.

#include "blas.h"

#include <bit>

namespace cameo::gpu {
namespace {

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? CAMEO_OUT_OF_MEMORY : CAMEO_FAILED, "{}: {}", function,
       cublasLtGetStatusString(status));
}

// Returns the alignment that every row of every matrix in the batch has. cuBLASLt assumes 256 bytes unless it is told
// otherwise.
uint32_t alignment_of(const Matrix& matrix) {
  const uint64_t steps = (matrix.pitch | matrix.batch_stride) * sizeof(float);
  return 1u << std::countr_zero(reinterpret_cast<uintptr_t>(matrix.data) | steps | 256);
}

// The data stays float32. The fast compute types round it on its way into the tensor cores.
cublasComputeType_t compute_type(cameo_precision precision) {
  if (precision == CAMEO_PRECISION_F32) return CUBLAS_COMPUTE_32F;
  return precision == CAMEO_PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_FAST_16BF;
}

void make_layout(cublasLtMatrixLayout_t* layout, const Matrix& matrix, int64_t rows, int64_t columns, int32_t batch) {
  const int64_t along = matrix.transposed ? rows : columns, across = matrix.transposed ? columns : rows;
  CALL(cublasLtMatrixLayoutCreate, layout, CUDA_R_32F, along, across, matrix.pitch);
  CALL(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof(batch));
  CALL(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.batch_stride,
       sizeof(matrix.batch_stride));
}

}  // namespace

Blas::Blas(CUstream stream, Workspace workspace) : stream_(stream), workspace_(workspace) {
  CALL(cublasLtCreate, handle_.place());
}

std::unique_ptr<Blas::Recipe> Blas::prepare(const Product& p) const {
  auto recipe = std::make_unique<Recipe>();
  CALL(cublasLtMatmulDescCreate, recipe->operation.place(), compute_type(p.precision), CUDA_R_32F);
  for (const auto& [attribute, matrix] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, p.b), {CUBLASLT_MATMUL_DESC_TRANSB, p.a}}) {
    const int32_t transform = matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    CALL(cublasLtMatmulDescSetAttribute, recipe->operation, attribute, &transform, sizeof(transform));
  }
  const auto batch = static_cast<int32_t>(p.batch);
  make_layout(recipe->a.place(), p.a, p.rows, p.depth, batch);
  make_layout(recipe->b.place(), p.b, p.depth, p.columns, batch);
  make_layout(recipe->c.place(), p.c, p.rows, p.columns, batch);

  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
  CALL(cublasLtMatmulPreferenceCreate, preference.place());
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    CALL(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof(value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_.bytes});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(p.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(p.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(p.c));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(p.c));

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  CALL(cublasLtMatmulAlgoGetHeuristic, handle_, recipe->operation, recipe->b, recipe->a, recipe->c, recipe->c,
       preference, 1, &best, &found);
  if (found == 0) {
    fail(CAMEO_FAILED, "cuBLASLt has no algorithm for {} products of [{}, {}] by [{}, {}]", p.batch, p.rows, p.depth,
         p.depth, p.columns);
  }
  check(best.state, "cublasLtMatmulAlgoGetHeuristic");
  recipe->algorithm = best.algo;
  return recipe;
}

void Blas::multiply(const Product& p) {
  std::unique_ptr<Recipe>& recipe =
      cached(recipes_, {p.batch, p.rows, p.columns, p.depth, p.precision, p.a.pitch, p.a.batch_stride, p.a.transposed,
                        alignment_of(p.a), p.b.pitch, p.b.batch_stride, p.b.transposed, alignment_of(p.b), p.c.pitch,
                        p.c.batch_stride, alignment_of(p.c)});
  if (!recipe) recipe = prepare(p);
  const float one = 1, zero = 0;
  CALL(cublasLtMatmul, handle_, recipe->operation, &one, p.b.data, recipe->b, p.a.data, recipe->a, &zero, p.c.data,
       recipe->c, p.c.data, recipe->c, &recipe->algorithm, workspace_.data, workspace_.bytes, stream_);
}

}  // namespace cameo::gpu

#include "engine/compiler/onnx/operators/linear_algebra.h"

#include <cmath>

#include "engine/compiler/onnx/operators/einsum.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/determinant.h"

namespace cameo::onnx {
namespace {

Expr scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }

Expr einstein_sum(const Operation& node) {
  Exprs operands = node.inputs();
  for (Expr& operand : operands) operand = widened(operand);
  return cast(einsum(node.text("equation"), operands), node[0].dtype());
}

Expr grouped_matmul(const Operation& node) {
  const Expr rows = widened(node.of_rank(0, 2)), groups = as_indices(node.of_rank(2, 2));
  const Expr chosen = widened(gather(node.of_rank(1, 3), groups, 0));
  const Expr y = einsum(node.flag("transB") ? "mk,msnk->msn" : "mk,mskn->msn", {rows, chosen});
  return cast(node.optional(3) ? y + widened(gather(node.of_rank(3, 2), groups, 0)) : y, node[0].dtype());
}

Expr determinant(const Operation& node) {
  return cast(emit(Determinant{}, {cast(node.of_rank_at_least(0, 2), DType::kFloat64)}), node[0].dtype());
}

constexpr Operator kOperators[] = {
    {"Det", determinant},
    {"Einsum", einstein_sum, "equation"},
    {"Gemm", gemm, "alpha beta broadcast transA transB"},
    {"GroupedMatMul", grouped_matmul, "transB"},
    {"MatMul", [](const Operation& node) { return matmul_any_rank(node[0], node[1]); }},
};

}  // namespace

Expr gemm(const Operation& node) {
  const double alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  const auto whole = [](double x) { return std::abs(x) <= INT32_MAX && x == std::trunc(x); };
  const auto prepared = whole(alpha) && whole(beta) ? widened : as_real;
  Expr a = prepared(node.of_rank_at_least(0, 1)), b = prepared(node.of_rank(1, 2));
  if (node.flag("transA") && a.rank() > 1) a = swap_axes(a, -2, -1);
  if (node.flag("transB")) b = swap_axes(b, 0, 1);
  const Expr y = scaled(matmul_any_rank(a, b), alpha);
  if (!node.optional(2) || beta == 0) return cast(y, node[0].dtype());
  return cast(reshape(y + scaled(prepared(node[2]), beta), y.shape()), node[0].dtype());
}

Expr matmul_any_rank(Expr a, Expr b) {
  expect(a.rank() > 0 && b.rank() > 0, "a matrix product takes no scalars");
  Expr y = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1) y = squeeze(y, y.rank() - 2);
  return b.rank() == 1 ? squeeze(y, y.rank() - 1) : y;
}

Family linear_algebra_operators() { return {"Linear algebra", "", kOperators}; }

}  // namespace cameo::onnx

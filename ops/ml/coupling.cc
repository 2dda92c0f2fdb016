#include "ops/ml/coupling.h"

#include <algorithm>
#include <numeric>

#include "ops/primitives/numbers.h"

namespace cameo {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// Minimises p'Qp over the p that sum to 1, a coordinate at a time. It stops when LIBSVM does, which is early enough to
// show in the third digit, so that it gives the probabilities that the model's author saw.
Vector minimise(const std::vector<Vector>& q) {
  constexpr int kMostSweeps = 100;
  const double tolerance = 0.005 / q.size();
  Vector p(q.size(), 1.0 / q.size());
  Vector qp(q.size());
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    std::ranges::transform(q, qp.begin(), [&](const Vector& row) { return dot(row, p); });
    const double least = dot(p, qp);
    if (std::ranges::all_of(qp, [&](double slope) { return std::abs(slope - least) < tolerance; })) break;

    for (size_t i = 0; i < q.size(); ++i) {
      const double step = (dot(p, qp) - qp[i]) / q[i][i];
      p[i] += step;
      checkpoint(10 * std::ssize(q));
      for (size_t j = 0; j < q.size(); ++j) {
        p[j] /= 1 + step;
        qp[j] = (qp[j] + step * q[i][j]) / (1 + step);
      }
    }
  }
  return p;
}

}  // namespace

void CouplePairs::evaluate(const Call& call) const {
  int64_t next_pair = 0;
  for (int64_t row = 0; row < call.in[0].shape[0]; ++row) {
    std::vector<Vector> q(classes, Vector(classes));
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const double wins = load<double>(call.in[0], next_pair++), loses = 1 - wins;
        q[i][i] += loses * loses;
        q[j][j] += wins * wins;
        q[i][j] = q[j][i] = -wins * loses;
      }
    }
    const Vector p = minimise(q);
    for (int64_t i = 0; i < classes; ++i) store(call.out[0], row * classes + i, p[i]);
  }
}

}  // namespace cameo

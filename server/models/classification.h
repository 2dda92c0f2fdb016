#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::server {

// Returns the indices of the `count` highest scores, best first. NaN comes last, and the lower index wins a tie.
// `order` is scratch space with one entry for each score, and the result lies in it.
template <typename ScoreAt>
std::span<const int64_t> top_k(std::span<int64_t> order, size_t count, const ScoreAt& score_at) {
  const auto rank = [&](int64_t i) {
    const auto score = score_at(i);
    const bool is_number = !std::isnan(score);
    return std::tuple(is_number, is_number ? score : 0, -i);
  };
  const std::span best = order.first(std::min(count, order.size()));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + std::ssize(best), std::greater(), rank);
  return best;
}

// Returns the `count` highest scores of each row, or else of the whole tensor, best first, as "score:index" or
// "score:index:label". `labels` may be null. Otherwise this throws unless there is a label for each of the scores that
// are ranked together, or for each position on the last axis.
Tensor classify(const Tensor& scores, uint64_t count, bool by_row, const std::vector<std::string>* labels);

// Returns whether there is one label for each class. Extra blank lines at the end of a file are ignored.
bool labels_fit(const std::vector<std::string>& labels, int64_t classes);

}  // namespace cameo::server

#include "clients/cli/compare/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tasks/support/numbers.h"

namespace cameo::cli {

Difference difference_of(const std::string& name, const Tensor& here, const Tensor& there, double tolerance) {
  if (here.dtype() != there.dtype() || here.shape() != there.shape()) {
    return {name, fmt::format("{} {} here, but {} {} there", name_of(here.dtype()), to_string(here.shape()),
                              name_of(there.dtype()), to_string(there.shape()))};
  }
  Difference difference{name};
  if (is_container(here.dtype())) {
    for (int64_t i = 0; i < here.size() && difference.ok(); ++i) {
      difference = difference_of(name, here.values<Tensor>()[i], there.values<Tensor>()[i], tolerance);
    }
    return difference;
  }
  if (here.dtype() == DType::kString) {
    for (int64_t i = 0; i < here.size(); ++i) {
      difference.elements += here.values<std::string>()[i] != there.values<std::string>()[i];
    }
    return difference;
  }
  const Numbers ours(here), theirs(there);
  long double scale = 0;
  for (int64_t i = 0; i < there.size(); ++i) {
    if (std::isfinite(theirs[i])) scale = std::max(scale, std::abs(theirs[i]));
  }
  for (int64_t i = 0; i < here.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    const long double gap = std::isnan(ours[i] - theirs[i]) ? HUGE_VAL : std::abs(ours[i] - theirs[i]);
    difference.largest = std::max(difference.largest, static_cast<double>(gap));
    difference.elements += !is_float(here.dtype()) || gap > tolerance * scale;
  }
  if (difference.largest > 0) difference.share = static_cast<double>(difference.largest / scale);
  return difference;
}

}  // namespace cameo::cli

#include "ops/ml/distances.h"

#include "engine/executors/cpu/kernels.h"
#include "engine/executors/cpu/simd/distances.h"

namespace cameo::cpu {
namespace {

class DistancesKernel final : public Kernel {
 public:
  explicit DistancesKernel(const Node&) {}

  std::string name() const override { return "distances"; }

 private:
  // A strip of points stays in the cache while the rows go by.
  void run_one(const Call& call, Team& team) const override {
    constexpr int64_t kStrip = 64;
    const int64_t rows = call.in[0].shape[0], features = call.in[0].shape[1], count = call.in[1].shape[1];
    parallel_ranges(team, ceil_div(count, kStrip) * rows, features * kStrip / 4, [&](int64_t first, int64_t last) {
      for (int64_t piece = first; piece < last; ++piece) {
        const int64_t row = piece % rows, column = piece / rows * kStrip;
        measure_(call.in[0].as<float>() + row * features, features, call.in[1].as<float>() + column, count,
                 call.out[0].as<float>() + row * count + column, std::min(kStrip, count - column));
      }
    });
  }

  MeasureRow measure_ = row_measurer();
};

}  // namespace

const KernelFamily kDistances{is_float32<SquaredDistances>, compile_as<DistancesKernel>};

}  // namespace cameo::cpu

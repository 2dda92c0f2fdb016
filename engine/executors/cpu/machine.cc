#include <chrono>
#include <cstring>

#include "cameo/report.h"
#include "engine/executors/cpu/instruction_sets.h"
#include "engine/executors/cpu/simd/rows.h"
#include "engine/executors/cpu/simd/tiles.h"
#include "ops/resources/allocate.h"

namespace cameo {
namespace {

// Returns the best rate per second in a few tries of `work`, which returns how much it did.
template <typename Work>
double best_rate(Work work) {
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const double amount = work();
    best = std::max(best, amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

MachineLimits measure_machine() {
  constexpr size_t kBeyondCaches = size_t{192} << 20;
  const std::shared_ptr<std::byte> memory = allocate_pages(kBeyondCaches);
  std::memset(memory.get(), 0, kBeyondCaches);
  const auto read_memory = [&] {
    cpu::row_kernels().reduce_row(ReduceFn::kSum, reinterpret_cast<float*>(memory.get()),
                                  kBeyondCaches / sizeof(float));
    return kBeyondCaches;
  };
  return {cpu::instruction_set_in_use(), best_rate([] { return cpu::tile_kernels().spin(1 << 21); }),
          best_rate(read_memory)};
}

}  // namespace cameo

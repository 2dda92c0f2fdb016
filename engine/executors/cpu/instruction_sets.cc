#include "engine/executors/cpu/instruction_sets.h"

#define HWY_WANT_AVX3_DL  // The integer kernels define this too. It lets a limit of avx512 leave them VNNI.
#include <fmt/format.h>
#include <hwy/highway.h>

#include "engine/executors/cpu/simd/tiles.h"
#include "ops/fail.h"

namespace cameo {
namespace {

struct InstructionSet {
  std::string_view name;
  int64_t targets;  // These are Highway's bits, of which a better target has a lower one.
};

constexpr InstructionSet kInstructionSets[] = {
    {"avx512", HWY_AVX3_DL | HWY_AVX3}, {"avx2", HWY_AVX2}, {"neon", HWY_NEON}, {"scalar", HWY_EMU128 | HWY_SCALAR}};

// Highway is asked only once, because asking may undo a limit.
int64_t usable_targets() {
  static const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return targets;
}

std::vector<std::string> names_of(int64_t targets) {
  std::vector<std::string> names;
  for (const InstructionSet& set : kInstructionSets) {
    if (set.targets & targets) names.emplace_back(set.name);
  }
  return names;
}

}  // namespace

std::vector<std::string> cpu::instruction_sets() { return names_of(usable_targets()); }

std::string cpu::instruction_set_in_use() { return names_of(tile_kernels().target).at(0); }

void cpu::limit_instruction_set(std::string_view name) {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : kInstructionSets) {
    names.push_back(set.name);
    if (set.name != name) continue;
    const int64_t better = (set.targets & -set.targets) - 1;
    return hwy::GetChosenTarget().Update(usable_targets() & ~better);
  }
  fail(ErrorCode::kInvalidInput, "there is no instruction set '{}'; choose one of: {}", name, fmt::join(names, ", "));
}

}  // namespace cameo

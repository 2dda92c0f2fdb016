#include "engine/executors/built_in.h"

#include "engine/executors/cpu/cpu.h"
#include "engine/executors/reference/reference.h"
#include "ops/fail.h"

namespace cameo {

Executors executors_for(const std::string& device) {
  const Executors all{&cpu_executor(), &reference_executor()};
  std::string names;
  for (auto executor = all.begin(); executor != all.end(); ++executor) {
    if ((*executor)->name() == device) return {executor, all.end()};
    names.append(names.empty() ? "" : ", ").append((*executor)->name());
  }
  fail(ErrorCode::kUnsupported, "there is no device '{}'; choose one of: {}", device, names);
}

}  // namespace cameo

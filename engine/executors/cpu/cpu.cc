#include "engine/executors/cpu/cpu.h"

#include "cameo/error.h"
#include "cameo/report.h"
#include "engine/executors/reference/reference.h"

namespace cameo {

namespace {
class CpuExecutor final : public Executor {
 public:
  std::string_view name() const override { return "cpu"; }
  bool takes(const Node&) const override { return false; }
  std::unique_ptr<Kernel> compile(const Node&) const override { return nullptr; }
};
}

const Executor& cpu_executor() {
  static const CpuExecutor executor;
  return executor;
}

MachineLimits measure_machine() { throw Error(ErrorCode::kUnsupported, "no cpu kernels are built"); }

}  // namespace cameo

#pragma once

#include "engine/executors/executor.h"
#include "engine/executors/plugins/device.h"

namespace cameo {

// The two ops that cross between the host's memory and a device's. Only the partitioner adds them.
struct Upload {
  static constexpr OpInfo kInfo{"Upload", OpClass::kGather};

  Types infer(const Types& in, Symbols&) const { return {in[0]}; }
  void evaluate(const Call& call) const { copy(call.in[0], call.out[0]); }
};

struct Download : Upload {
  static constexpr OpInfo kInfo{"Download", OpClass::kGather};
};

// A device as an executor. Its kernels work in its memory, and hold their constants there.
class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(const Device& device, cameo_precision precision) : device_(device), precision_(precision) {}

  const Device& device() const { return device_; }
  std::string_view name() const override { return device_.name(); }

  struct Offer {
    std::string why_not;  // empty if it takes the node
    double cost = 1;      // as a share of the cpu's time
  };
  Offer offer(const Node& node) const;

  // A view needs no kernel, but the device must be able to make it dense.
  bool takes(const Node& node) const override { return offer(node).why_not.empty(); }
  Kernels compile(std::span<const Node* const> nodes) const override;

  // Consecutive steps of one request, which the device gets all at once.
  struct Job {
    std::vector<std::pair<const Kernel*, Call>> calls;
    std::exception_ptr error;
    size_t failed_call = 0;
  };
  void run(std::span<Job> jobs) const;

 private:
  const Device& device_;
  cameo_precision precision_;
};

}  // namespace cameo

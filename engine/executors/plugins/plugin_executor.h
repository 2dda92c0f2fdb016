#pragma once

#include "engine/compiler/interface/device_executor.h"
#include "engine/executors/plugins/device.h"

namespace cameo {

// Runs nodes on a plug-in's device.
class PluginExecutor final : public DeviceExecutor {
 public:
  PluginExecutor(const Device& device, cameo_precision precision) : device_(device), precision_(precision) {}

  std::string_view name() const override { return device_.name(); }
  const Device& device() const override { return device_; }
  double seconds_to_copy(int64_t bytes) const override { return device_.seconds_to_copy(bytes); }
  Bid bid(const Node& node) const override;
  Kernels compile(std::span<const Node* const> nodes) const override;
  void run(std::span<Segment> segments) const override;

 private:
  const Device& device_;
  cameo_precision precision_;
};

}  // namespace cameo

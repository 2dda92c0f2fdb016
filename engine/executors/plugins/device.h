#pragma once

#include <atomic>

#include "cameo/devices.h"
#include "cameo/error.h"
#include "cameo/plugin.h"
#include "cameo/tensor.h"
#include "ops/resources/foreign_code.h"

namespace cameo {

// Represents an open device of a plug-in's executor, and counts the memory that cameo holds on it. It lasts as long as
// the process.
//
// Views and tensors on a device are like any others, except that their data must not be read.
class Device {
 public:
  // Throws if the device does not open.
  Device(const cameo_executor& functions, int number);

  const std::string& name() const { return name_; }
  std::string description() const;
  bool is_gpu() const { return info_.is_gpu != 0; }
  double seconds_to_copy(int64_t bytes) const { return info_.copy_seconds + bytes / info_.copy_bytes_per_second; }
  DeviceUsage usage() const;

  // Throws past the device's memory limit.
  std::shared_ptr<std::byte> allocate(size_t bytes) const;
  Tensor allocate(DType dtype, std::vector<int64_t> shape) const;
  bool is_short_of_memory() const { return memory_in_use_ > memory_limit() / 2; }

  void upload(std::byte* to, const std::byte* from, size_t bytes) const;
  void download(std::byte* to, const std::byte* from, size_t bytes) const;
  Tensor upload(const Tensor& on_host) const;
  Tensor download(const Tensor& on_device) const;

  // Returns false, and sets `why_not`, if the device declines the node.
  bool bid(const cameo_node& node, cameo_bid& bid, std::string& why_not) const;
  std::shared_ptr<void> compile(const cameo_node& node) const;
  void run(std::span<cameo_job> jobs) const;

  // Returns the error for a status other than CAMEO_OK, with the device's name in front.
  Error error(cameo_status status, const cameo_message& message) const;

 private:
  size_t memory_limit() const;

  // Calls a function of the plug-in whose last argument is a message, and throws if it fails.
  template <typename Function, typename... Arguments>
  void call(Function function, Arguments... arguments) const {
    const ForeignCode plugin;
    cameo_message message{};
    if (const cameo_status status = function(arguments..., &message); status != CAMEO_OK) throw error(status, message);
  }

  const cameo_executor& functions_;
  const std::string name_;
  cameo_device info_{};

  mutable std::atomic<size_t> memory_in_use_ = 0;
  mutable std::atomic<uint64_t> bytes_uploaded_ = 0;
  mutable std::atomic<uint64_t> bytes_downloaded_ = 0;
  mutable std::atomic<uint64_t> steps_ = 0;
  mutable std::atomic<double> busy_seconds_ = 0;
};

// Turns a plug-in's status and message into an Error.
Error plugin_error(cameo_status status, const cameo_message& message);

}  // namespace cameo

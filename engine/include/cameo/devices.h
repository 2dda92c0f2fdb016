#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cameo {

// Adds the executors and operators of a plug-in to this process. Throws, and adds nothing, if the file is no plug-in,
// is of a newer version, or brings a name that is taken. Those in the install's plug-in folder need no call.
void load_plugin(const std::string& path);

// The most that may be allocated on each device. It starts as all that the device offers.
void set_device_memory_limit(size_t bytes);

// Totals since the device was opened.
struct DeviceUsage {
  std::string name;
  size_t memory_in_use = 0;
  size_t memory_limit = 0;
  uint64_t bytes_uploaded = 0;
  uint64_t bytes_downloaded = 0;
  uint64_t steps = 0;
  double busy_seconds = 0;
};

// Of every device that a model has asked for.
std::vector<DeviceUsage> device_usage();

}  // namespace cameo

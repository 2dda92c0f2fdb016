#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cameo {

// Adds the executors and operators of a plug-in to this process. Throws, and adds nothing, if the file is not a
// plug-in, was built for a newer version of the interface, or uses a name that is already taken. Plug-ins in the
// installation's plug-in folder are loaded without this call.
void load_plugin(const std::string& path);

// Says where the installation's plug-ins are. The default is ../lib/cameo/plugins from the program's own folder, which
// does not suit a library that another program loads.
void set_plugin_folder(const std::string& path);

// Sets the most memory that cameo may allocate on each device. By default it may use all that the device offers.
void set_device_memory_limit(size_t bytes);

// Describes the use of one device. The counts and the time are totals since the device was opened.
struct DeviceUsage {
  std::string name;
  size_t memory_in_use = 0;
  size_t memory_limit = 0;
  uint64_t bytes_uploaded = 0;
  uint64_t bytes_downloaded = 0;
  uint64_t steps = 0;
  double busy_seconds = 0;
  uint64_t launches = 0;  // This stays 0 if the device's plug-in does not count them.
};

// Returns the usage of every device that a model has asked for.
std::vector<DeviceUsage> device_usage();

// Returns whether a device has failed in a way that lasts until the process ends.
bool is_any_device_lost();

}  // namespace cameo

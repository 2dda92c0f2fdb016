#include "ops/resources/container_limits.h"

#include <fstream>
#include <set>

namespace cameo {
namespace {

// Returns word `index` of a file if it is a positive number. The files spell "no limit" as "max" or -1, which gives
// nullopt.
std::optional<int64_t> read_number(const std::string& path, int index = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= index; ++i) {
    if (!(file >> number)) return std::nullopt;
  }
  return number > 0 ? std::optional(number) : std::nullopt;
}

// Returns each control group that the process is in, and every group above those. A container often sees its own group
// as the root. In cgroup v1 each controller has a path of its own, while v2 has one line that names no controller.
std::set<std::string> groups(const std::string& root, const std::string& controller) {
  std::set<std::string> paths{""};
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find(":/");
    if (start == std::string::npos) continue;
    const size_t first = line.find(':') + 1;
    if (("," + line.substr(first, start - first) + ",").find("," + controller + ",") == std::string::npos) continue;
    for (std::string path = line.substr(start + 1); !path.empty(); path.resize(path.rfind('/'))) paths.insert(path);
  }
  return paths;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  if (!limit || value < *limit) limit = value;
}

}  // namespace

ContainerLimits read_container_limits(const std::string& root) {
  ContainerLimits limits;
  const auto limit_cpus = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) tighten(limits.cpus, static_cast<double>(*quota) / static_cast<double>(*period));
  };
  const auto limit_memory = [&](std::optional<int64_t> bytes) {
    if (bytes) tighten(limits.memory_bytes, static_cast<size_t>(*bytes));
  };
  for (const std::string controller : {"", "cpu", "memory"}) {
    for (const std::string& group : groups(root, controller)) {
      const auto file = [&](const char* name) {
        return (root + "/sys/fs/cgroup/").append(controller).append(group).append("/").append(name);
      };
      limit_cpus(read_number(file("cpu.max")), read_number(file("cpu.max"), 1));
      limit_cpus(read_number(file("cpu.cfs_quota_us")), read_number(file("cpu.cfs_period_us")));
      // Past memory.high, a process is stalled instead of killed.
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"})
        limit_memory(read_number(file(name)));
    }
  }
  return limits;
}

}  // namespace cameo

#include "ops/resources/container_limits.h"

#include <fstream>
#include <set>

namespace cameo {
namespace {

// The positive number that is word `index` of a file. "No limit" is spelled "max" or -1, and gives nothing.
std::optional<int64_t> read_number(const std::string& path, int index = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= index; ++i) {
    if (!(file >> number)) return std::nullopt;
  }
  return number > 0 ? std::optional(number) : std::nullopt;
}

// Each group that the process is in, and every group above those. A container often sees its own group as the root.
// In version 1 each controller has a path of its own; version 2 has one line, which names none.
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

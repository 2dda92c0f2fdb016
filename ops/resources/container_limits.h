#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace cameo {

// What the control groups of this process, v1 or v2, and all their ancestors allow it.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<size_t> memory_bytes;
};

// `root` stands for the root of the file system.
ContainerLimits read_container_limits(const std::string& root = "");

}  // namespace cameo

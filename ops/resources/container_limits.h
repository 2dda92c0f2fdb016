#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace cameo {

// Holds the tightest limits that this process's control groups (v1 or v2) and their ancestors set.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<size_t> memory_bytes;
};

// `root` stands for the root of the file system.
ContainerLimits read_container_limits(const std::string& root = "");

}  // namespace cameo

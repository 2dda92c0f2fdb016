#include "ops/resources/container_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace cameo {
namespace {

ContainerLimits limits_with(const std::vector<std::pair<std::string, std::string>>& files) {
  const std::filesystem::path root = testing::TempDir() + "cameo-cgroups-" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const ContainerLimits limits = read_container_limits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(ContainerLimits, TakesTheTightestOfAGroupAndItsAncestors) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "0::/pod/app"},
                                              {"sys/fs/cgroup/pod/cpu.max", "150000 100000"},
                                              {"sys/fs/cgroup/pod/memory.max", "2000"},
                                              {"sys/fs/cgroup/pod/app/cpu.max", "max 100000"},
                                              {"sys/fs/cgroup/pod/app/memory.max", "1000"}});
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 1000);
}

TEST(ContainerLimits, ReadsVersionOneWhereTheGroupIsMountedAsTheRoot) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1"},
                                              {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                                              {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                                              {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cpus, std::nullopt);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ContainerLimits, StaysBelowThePointWhereMemoryIsThrottled) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "0::/unit"},
                                              {"sys/fs/cgroup/unit/memory.max", "max"},
                                              {"sys/fs/cgroup/unit/memory.high", "500"}});
  EXPECT_EQ(limits.memory_bytes, 500);
}

TEST(ContainerLimits, InVersionOneAPathBelongsToItsOwnController) {
  const ContainerLimits limits = limits_with({{"proc/self/cgroup", "4:memory:/\n3:cpu,cpuacct:/batch"},
                                              {"sys/fs/cgroup/cpu/batch/cpu.cfs_quota_us", "200000"},
                                              {"sys/fs/cgroup/cpu/batch/cpu.cfs_period_us", "100000"},
                                              {"sys/fs/cgroup/memory/batch/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cpus, 2);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

}  // namespace
}  // namespace cameo

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/request/inference.h"

namespace cameo::server {

// Holds the regions of POSIX shared memory that clients have registered. They are read and written as files and never
// mapped, because a client that shrinks a mapped region would kill the server with SIGBUS.
class SharedMemory {
 public:
  struct Region {
    std::string name;
    std::string key;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  explicit SharedMemory(bool allowed) : allowed_(allowed) {}

  void add(const Region& region);

  // In both of these functions, an empty name means every region.
  void remove(const std::string& name);
  std::vector<Region> list(const std::string& name) const;

  // Throws unless the range lies in a registered region.
  void check(const SharedRange& range) const { find(range); }

  Tensor read(const SharedRange& range, DType dtype, std::vector<int64_t> shape) const;
  void write(const SharedRange& range, const Tensor& tensor) const;

 private:
  struct OpenRegion;
  std::shared_ptr<OpenRegion> find(const SharedRange& range) const;

  const bool allowed_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<OpenRegion>> regions_;
};

}  // namespace cameo::server

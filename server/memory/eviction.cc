#include "server/memory/eviction.h"

#include <mutex>

namespace cameo::server {
namespace {

std::mutex mutex;
std::function<bool()> evict_one;

}  // namespace

void set_evictor(std::function<bool()> evictor) {
  const std::lock_guard lock(mutex);
  evict_one = std::move(evictor);
}

bool evict_idle_model() {
  const std::lock_guard lock(mutex);
  return evict_one && evict_one();
}

}  // namespace cameo::server

#include "server/metrics/events.h"

#include <mutex>

namespace cameo::server {
namespace {

std::mutex mutex;
EventCounts counts;

}  // namespace

void count_failed_load(const std::string& model) {
  const std::lock_guard lock(mutex);
  ++counts.failed_loads[model];
}

void count_expired_sequence(const std::string& model, int64_t version) {
  const std::lock_guard lock(mutex);
  ++counts.expired_sequences[{model, version}];
}

EventCounts event_counts() {
  const std::lock_guard lock(mutex);
  return counts;
}

}  // namespace cameo::server

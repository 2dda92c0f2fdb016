#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace cameo::server {

// These counts outlive the models that they are about, which may never have loaded at all.
struct EventCounts {
  std::map<std::string, uint64_t> failed_loads;                           // The key is a model's name.
  std::map<std::pair<std::string, int64_t>, uint64_t> expired_sequences;  // The key is a model's name and version.
};

void count_failed_load(const std::string& model);
void count_expired_sequence(const std::string& model, int64_t version);
EventCounts event_counts();

}  // namespace cameo::server

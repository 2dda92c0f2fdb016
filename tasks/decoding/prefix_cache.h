#pragma once

#include <list>
#include <mutex>
#include <span>

#include "cameo/model.h"
#include "cameo/reclaim.h"
#include "tasks/decoding/settings.h"

namespace cameo::tasks {

// Keeps the KV caches of recent texts, so that a prompt which starts like one of them is computed only from where they
// differ. It gives them up, oldest first, whenever anything else needs the memory. Any thread may use it.
class PrefixCache {
 public:
  // Returns a state for as much of the start of `tokens` as it has, which may be none.
  SequenceState find(size_t tenant, std::span<const int32_t> tokens);

  // `state` holds exactly these tokens.
  void add(size_t tenant, std::span<const int32_t> tokens, const SequenceState& state);

 private:
  struct Entry {
    size_t tenant;
    TokenIds tokens;
    SequenceState state;
    size_t bytes;
  };
  using Entries = std::list<std::shared_ptr<const Entry>>;

  bool drop_oldest();
  bool is_too_full();

  std::mutex mutex_;  // Nothing is allocated or freed under it.
  Entries entries_;   // The most recently used comes first.
  Reclaimable offer_{Reclaimable::Cost::kCheap, [this] { return drop_oldest(); }};
};

}  // namespace cameo::tasks

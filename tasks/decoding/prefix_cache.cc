#include "tasks/decoding/prefix_cache.h"

#include <algorithm>

#include "cameo/memory.h"

namespace cameo::tasks {
namespace {

// A search compares the prompt with every entry, which for this many takes far less time than one step.
constexpr size_t kMaxEntries = 256;

// The default limit is all of the machine's memory, which other programs need too.
constexpr double kShareOfMemory = 0.125;

size_t shared_length(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

SequenceState PrefixCache::find(size_t tenant, std::span<const int32_t> tokens) {
  const auto usable = [&](const auto& entry) {
    return entry->tenant == tenant ? shared_length(entry->tokens, tokens) : 0;
  };
  std::shared_ptr<const Entry> best;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::max_element(entries_, {}, usable);
    if (found == entries_.end() || usable(*found) == 0) return {};
    best = *found;
    entries_.splice(entries_.begin(), entries_, found);
  }
  SequenceState state = best->state.fork();
  state.truncate(usable(best));
  return state;
}

void PrefixCache::add(size_t tenant, std::span<const int32_t> tokens, const SequenceState& state) {
  if (tokens.empty() || state.length() != std::ssize(tokens)) return;
  Entries added = {
      std::make_shared<Entry>(tenant, TokenIds(tokens.begin(), tokens.end()), state.fork(), state.bytes())};
  Entries superseded;
  {
    const std::lock_guard lock(mutex_);
    for (auto cursor = entries_.begin(); cursor != entries_.end();) {
      const auto old = cursor++;
      const size_t shared = (*old)->tenant == tenant ? shared_length((*old)->tokens, tokens) : 0;
      if (shared == tokens.size()) return entries_.splice(entries_.begin(), entries_, old);
      if (shared == (*old)->tokens.size()) superseded.splice(superseded.end(), entries_, old);
    }
    entries_.splice(entries_.begin(), added);
  }
  while (is_too_full()) drop_oldest();
}

// The newest entry may have any size, since a long conversation gains the most.
bool PrefixCache::is_too_full() {
  const double most_bytes = kShareOfMemory * memory_limit();
  const std::lock_guard lock(mutex_);
  size_t bytes = 0;
  for (const auto& entry : entries_) bytes += entry->bytes;
  return entries_.size() > kMaxEntries || (entries_.size() > 1 && bytes > most_bytes);
}

bool PrefixCache::drop_oldest() {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  if (!entries_.empty()) dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
  return !dropped.empty();
}

}  // namespace cameo::tasks

#include "server/memory/memory_watch.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cameo/memory.h"
#include "server/diagnostics/errors.h"
#include "server/logging/log.h"
#include "server/memory/eviction.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMiB = 1 << 20;

// A server whose limit leaves less than this for models and requests gets this much anyway, so that it can start.
constexpr int64_t kLeastRoom = 16 * kMiB;

// A process cannot receive bytes and fault in their pages much faster than this.
constexpr double kFastestBytesPerSecond = 4e9;

// A reservation counts at once, but becomes resident only as it is written, and until then it hides as much untracked
// memory. So unless resident memory itself falls, the estimate of the untracked takes this long to fall.
constexpr Seconds kFallTime = 250ms;

// Left to adapt, malloc comes to keep up to 64 MiB of freed tensors for each thread.
void limit_what_malloc_keeps(int64_t limit) {
  const int large_bytes = std::clamp(limit / 128, kMiB / 2, 4 * kMiB);
  mallopt(M_MMAP_THRESHOLD, large_bytes);
  mallopt(M_TRIM_THRESHOLD, 2 * large_bytes);
}

}  // namespace

ResidentMemory ResidentMemory::now() {
  // The file stays open, so that this works even when the process has no file descriptor left.
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  static const int64_t kPageBytes = sysconf(_SC_PAGESIZE);
  std::array<char, 256> text{};
  if (pread(kFile, text.data(), text.size() - 1, 0) <= 0) return {};
  char* rest = text.data();
  std::array<int64_t, 3> pages{};  // The file lists the mapped pages, the resident ones, and those of files.
  for (int64_t& count : pages) count = std::strtoll(rest, &rest, 10);
  return {pages[1] * kPageBytes, pages[2] * kPageBytes};
}

MemoryWatch::MemoryWatch(size_t limit)
    : limit_(std::min<size_t>(limit, INT64_MAX / 8)),
      margin_(std::clamp(limit_ / 16, 8 * kMiB, 64 * kMiB)),
      at_start_(ResidentMemory::now()),
      is_too_small_(limit_ < at_start_.total + margin_ + kLeastRoom) {
  limit_what_malloc_keeps(limit_);
  if (is_too_small_) {
    const int64_t room = std::min(limit_, kLeastRoom);
    log(Level::kWarning,
        fmt::format("the memory limit cannot be kept, because the server needs at least {} MiB; models and requests "
                    "get {} bytes on top of the program's own memory",
                    (at_start_.total + margin_ + kLeastRoom) / kMiB + 1, room));
    set_memory_limit(room);
    quota_ = std::max(room, margin_) / 2;
    return;
  }
  update();
  thread_ = std::thread([this] { run(); });
}

MemoryWatch::~MemoryWatch() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void MemoryWatch::measure() {
  if (is_too_small_) return;
  const std::lock_guard lock(mutex_);
  update();
}

void MemoryWatch::on_quota(std::function<void(size_t)> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
  if (listener_) listener_(quota_);
}

// Each wait ends before the free memory could have been used up.
void MemoryWatch::run() {
  constexpr Seconds kShortestWait = 2ms;
  constexpr Seconds kRestingWait = 50ms;
  constexpr Seconds kLongestWait = 1s;
  constexpr Seconds kCalmBeforeRest = 500ms;

  std::unique_lock lock(mutex_);
  Clock::time_point last_change = Clock::now();
  while (!stopping_) {
    const int64_t before = resident_;
    const int64_t untracked_before = untracked_;
    const int64_t used = std::max<int64_t>(resident_, untracked_ + memory_in_use());
    const Seconds wait((limit_ - margin_ - used) / kFastestBytesPerSecond / 2);
    const bool rests = wait < kRestingWait && measured_at_ - last_change > kCalmBeforeRest;
    is_resting_ = rests;
    woken_.wait_for(lock, std::clamp(wait, rests ? kRestingWait : kShortestWait, kLongestWait));
    update();
    // A gRPC message that is arriving will need as much again for its tensors, and cannot ask for the room itself.
    const auto is_short = [this] {
      return untracked_ - at_start_.total > static_cast<int64_t>(memory_limit() - memory_in_use());
    };
    if (untracked_ > untracked_before + kMiB) {
      while (is_short() && evict_idle_model()) update();
    }
    if (resident_ != before || (rests && !is_resting_)) last_change = measured_at_;
  }
}

void MemoryWatch::update() {
  const Clock::time_point now = Clock::now();
  ResidentMemory resident = ResidentMemory::now();
  int64_t counted = memory_in_use();
  if (should_trim(resident.total - counted, counted, now)) {
    malloc_trim(0);
    // Trimming holds malloc's locks, so it may take only a small share of the time, unless the limit is close.
    next_trim_ = now + (Clock::now() - now) * (resident.total > limit_ - margin_ ? 2 : 20);
    resident = ResidentMemory::now();
    counted = memory_in_use();
    untracked_at_trim_ = resident.total - counted;
  }

  const int64_t footprint = resident.of_files + at_start_.total - at_start_.of_files;
  const int64_t measured = std::max(resident.total - counted, footprint);
  const int64_t earlier = std::max(measured, untracked_ - std::max<int64_t>(resident_ - resident.total, 0));
  untracked_ = earlier - (earlier - measured) * std::min(Seconds(now - measured_at_) / kFallTime, 1.0);
  resident_ = resident.total;
  measured_at_ = now;
  set_memory_limit(std::max<int64_t>(limit_ - margin_ - untracked_, 0));

  // A message is copied into tensors, so one that takes more than half of the room could never be served.
  const int64_t room = limit_ - margin_ - footprint;
  const bool is_critical = resident.total > limit_ - margin_ / 2;
  set_quota(std::max(is_critical ? 0 : std::min(room / 2, room - counted), margin_ / 2));
  is_crowded_ = is_critical || untracked_ - footprint > room * 3 / 4;
}

// Much of the untracked memory may be what malloc has kept. That is not worth asking twice if nothing has changed.
bool MemoryWatch::should_trim(int64_t untracked, int64_t counted, Clock::time_point now) const {
  const bool is_large = untracked - at_start_.total > std::max(limit_ / 32, margin_ / 2);
  const bool has_changed = std::abs(untracked - untracked_at_trim_) > kMiB || now - next_trim_ > 250ms;
  return now >= next_trim_ && has_changed && (is_large || untracked + counted > limit_ - margin_);
}

void MemoryWatch::set_quota(int64_t bytes) {
  bytes -= bytes % kMiB;
  if (std::exchange(quota_, bytes) != bytes && listener_) listener_(bytes);
}

}  // namespace cameo::server

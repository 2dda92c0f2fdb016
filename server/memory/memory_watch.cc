#include "server/memory/memory_watch.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>

#include "cameo/memory.h"
#include "server/logging/log.h"
#include "server/memory/eviction.h"
#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMiB = 1 << 20;

// A server whose limit leaves less than this for models and requests gets this much anyway, so that it can start.
constexpr int64_t kLeastRoom = 16 * kMiB;

// A process cannot receive bytes and fault in their pages much faster than this.
constexpr double kFastestBytesPerSecond = 4e9;

// A reservation counts in the ledger at once, but becomes resident only as it is written. Until then it makes the
// untracked memory look smaller by that much. So unless resident memory itself falls, the estimate of untracked memory
// takes this long to fall.
constexpr Seconds kFallTime = 250ms;

// Returns the resident memory and the ledger's total. A tensor that is freed between the two readings must not look
// untracked, so the ledger is read on both sides.
std::pair<ResidentMemory, int64_t> sample() {
  const size_t counted_before = memory_in_use();
  const ResidentMemory resident = ResidentMemory::now();
  return {resident, std::max(counted_before, memory_in_use())};
}

// With its adaptive defaults, malloc ends up keeping as much as 64 MiB of freed tensors for each thread.
void limit_what_malloc_keeps(int64_t limit) {
  const int large_bytes = std::clamp(limit / 128, kMiB / 2, 4 * kMiB);
  mallopt(M_MMAP_THRESHOLD, large_bytes);
  mallopt(M_TRIM_THRESHOLD, 2 * large_bytes);
  // If another allocator has replaced malloc, the first trim sets up glibc's heap, which two threads must not do at
  // once.
  malloc_trim(0);
}

}  // namespace

ResidentMemory ResidentMemory::now() {
  // The file stays open, so that this works even when the process has no file descriptor left.
  static const int kFile = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  static const int64_t kPageBytes = sysconf(_SC_PAGESIZE);
  std::array<char, 256> text{};
  if (pread(kFile, text.data(), text.size() - 1, 0) <= 0) return {};
  char* rest = text.data();
  std::array<int64_t, 3> pages{};  // The file lists the pages that are mapped, resident, and backed by files.
  for (int64_t& count : pages) count = std::strtoll(rest, &rest, 10);
  return {pages[1] * kPageBytes, pages[2] * kPageBytes};
}

MemoryWatch::MemoryWatch(size_t limit)
    : limit_(std::min<size_t>(limit, INT64_MAX / 8)),
      margin_(std::clamp(limit_ / 12, 8 * kMiB, 64 * kMiB)),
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
  untracked_at_trim_ = untracked_;
  rise_top_ = untracked_ - of_files_;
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

void MemoryWatch::control_grpc(GrpcControls controls) {
  const std::lock_guard lock(mutex_);
  grpc_ = std::move(controls);
  if (grpc_.set_quota) grpc_.set_quota(quota_);
}

// gRPC has no limit on connections, and its quota sees only a part of what each of them takes. Other memory is
// untracked too, such as a GPU driver's, so growth is blamed on connections only when there are enough to explain it.
bool MemoryWatch::admit_connection(int open_files) {
  // An idle connection takes about 17 KiB, and several times that with TLS. It takes them only after it has been
  // accepted.
  constexpr int64_t kLeastConnectionBytes = 20 << 10;
  constexpr int64_t kMostConnectionBytes = 128 << 10;
  const int64_t share = (is_too_small_ ? kLeastRoom : limit_ - margin_ - at_start_.total) / 2;
  if (open_files * kMostConnectionBytes < share) return true;
  if (is_too_small_) return open_files * kLeastConnectionBytes < kLeastRoom;

  const std::lock_guard lock(mutex_);
  update();
  const int64_t growth = untracked_ - at_start_.total;
  const int64_t held =
      std::max(open_files * kLeastConnectionBytes, growth < open_files * kMostConnectionBytes ? growth : 0);
  if (held > share * 3 / 4) {
    shed_until_ = measured_at_ + 100ms;
    set_quota(least_quota());
    woken_.notify_one();
  }
  return held < share && !is_critical_;
}

// Measures the memory in a loop. Each wait is too short for the free memory to be used up meanwhile.
void MemoryWatch::run() {
  constexpr Seconds kShortestWait = 2ms;
  constexpr Seconds kRestingWait = 50ms;
  constexpr Seconds kLongestWait = 1s;
  constexpr Seconds kCalmBeforeRest = 500ms;

  std::unique_lock lock(mutex_);
  Clock::time_point last_change = Clock::now();
  while (!stopping_) {
    const int64_t before = resident_;
    const int64_t used = std::max<int64_t>(resident_, untracked_ + memory_in_use());
    const Seconds wait(measured_at_ < shed_until_ ? 0 : (limit_ - margin_ - used) / kFastestBytesPerSecond / 2);
    const bool rests = wait < kRestingWait && measured_at_ - last_change > kCalmBeforeRest;
    is_resting_ = rests;
    woken_.wait_for(lock, std::clamp(wait, rests ? kRestingWait : kShortestWait, kLongestWait));
    update();
    make_room_for_growth();
    if (resident_ != before || (rests && !is_resting_)) last_change = measured_at_;
  }
}

// A gRPC message that is arriving will need as much memory again for its tensors, but it cannot reserve that itself. So
// when the untracked memory rises, this function briefly reserves as much as the rise, which frees caches and idle
// models if necessary. Pages of the program's code are left out, since their first use predicts nothing.
void MemoryWatch::make_room_for_growth() {
  if (measured_at_ - risen_at_ > 500ms) rise_start_ = rise_top_;
  const int64_t allocated = untracked_ - of_files_;
  rise_top_ = std::min(rise_top_, allocated);
  rise_start_ = std::min(rise_start_, allocated);
  if (allocated < rise_top_ + kMiB) return;
  rise_top_ = allocated;
  risen_at_ = measured_at_;
  attempt([&] { with_eviction([&] { return MemoryReservation(allocated - rise_start_); }); });
  update();
}

void MemoryWatch::update() {
  const Clock::time_point now = Clock::now();
  auto [resident, counted] = sample();
  if (should_trim(resident.total - counted, counted, now)) {
    malloc_trim(0);
    trimmed_at_ = now;
    trim_took_ = Clock::now() - now;
    std::tie(resident, counted) = sample();
    untracked_at_trim_ = resident.total - counted;
  }

  const int64_t footprint = resident.of_files + at_start_.total - at_start_.of_files;
  const int64_t measured = std::max(resident.total - counted, footprint);
  const int64_t earlier = std::max(measured, untracked_ - std::max<int64_t>(resident_ - resident.total, 0));
  untracked_ = earlier - (earlier - measured) * std::min(Seconds(now - measured_at_) / kFallTime, 1.0);
  resident_ = resident.total;
  of_files_ = resident.of_files;
  measured_at_ = now;

  // Sequence state may have filled the ledger just before the untracked memory rose. A small request must then still
  // fit, since it may be the one that ends a sequence.
  constexpr int64_t kSmallRequestBytes = 256 << 10;
  const int64_t room = limit_ - margin_ - footprint;
  const int64_t least = resident.total < limit_ - margin_ * 3 / 4 ? std::min(counted, room) + kSmallRequestBytes : 0;
  set_memory_limit(std::max({limit_ - margin_ - untracked_, least, int64_t{0}}));

  // A message is copied into tensors, so one that takes more than half of the room could never be served. And gRPC ends
  // a call only some time after it has passed the quota, so it does not get all that is free.
  const int64_t free = room - counted;
  const int64_t quota = std::min(room / 2, free - std::min(margin_, free / 4));
  is_critical_ = resident.total > limit_ - margin_ * 2 / 3;
  set_quota(std::max(is_critical_ || now < shed_until_ ? 0 : quota, least_quota()));

  // gRPC's quota misses some of what a client can make it hold, such as a message that comes a byte at a time. The last
  // resort is to close every connection. That takes time, so it starts earlier if far more memory is untracked than the
  // quota could explain.
  const int64_t last_moment = limit_ - (measured - footprint > room * 3 / 4 ? 2 * margin_ : margin_ / 3);
  const bool is_out_of_hand = resident.total > std::max(last_moment, resident_at_drop_ + kMiB);
  resident_at_drop_ = is_out_of_hand ? resident.total : std::min(resident_at_drop_, resident.total);
  if (is_out_of_hand && grpc_.drop_connections) {
    log(Level::kError, "closing every gRPC connection, because resident memory is about to pass the limit");
    grpc_.drop_connections();
  }
}

// Much of the untracked memory may be freed blocks that malloc has kept. A request that reuses them avoids page faults,
// so they are given back to the system only when they add up to a lot, or when the room has run out.
bool MemoryWatch::should_trim(int64_t untracked, int64_t counted, Clock::time_point now) const {
  // Trimming holds malloc's locks, so it may take only a small share of the time, unless the room has run out.
  const bool is_full = untracked + counted > limit_ - margin_;
  const Clock::time_point next_trim = trimmed_at_ + trim_took_ * (is_full ? 2 : 20);
  if (now < next_trim) return false;
  const int64_t much = is_full ? kMiB : std::max(limit_ / 16, margin_);
  // What was in use at the last trim may have been freed since, which no measurement shows.
  const int64_t known_in_use = now - next_trim > 250ms ? at_start_.total : untracked_at_trim_;
  return untracked - known_in_use > much;
}

void MemoryWatch::set_quota(int64_t bytes) {
  bytes -= bytes % kMiB;
  if (std::exchange(quota_, bytes) != bytes && grpc_.set_quota) grpc_.set_quota(bytes);
}

}  // namespace cameo::server

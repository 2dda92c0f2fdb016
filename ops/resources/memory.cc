#include "cameo/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "cameo/reclaim.h"
#include "ops/fail.h"
#include "ops/resources/allocate.h"
#include "ops/resources/container_limits.h"
#include "ops/resources/foreign_code.h"
#include "ops/resources/headroom.h"
#include "ops/resources/heap.h"
#include "ops/resources/stop.h"

namespace cameo {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

constexpr int64_t kMiB = 1 << 20;

std::atomic<size_t> reserved_bytes = 0;
std::atomic<int64_t> heap_bytes = 0;

// This much has been handed back to malloc since it was last trimmed, and may therefore still be resident.
std::atomic<size_t> freed_bytes = 0;

thread_local bool prefers_pages = false;
thread_local size_t headroom = 0;

// The heap counts in whole mebibytes, so that the program's own small tables never show in the total.
size_t counted_heap() { return std::max<int64_t>(heap_bytes, 0) / kMiB * kMiB; }

std::atomic<size_t>& limit() {
  static std::atomic<size_t> bytes = [] {
    const StopScope uncounted({});  // A counted allocation would ask for the limit again.
    const size_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return std::min(machine, read_container_limits().memory_bytes.value_or(machine));
  }();
  return bytes;
}

// Makes malloc return its free pages to the system, if they could take the process past the limit.
void trim_if_needed() {
  const size_t most = limit();
  const size_t freed = freed_bytes;
  const bool is_worth_trimming = freed > std::max<size_t>(most / 32, kMiB);
  if (is_worth_trimming && memory_in_use() + freed > most && freed_bytes.exchange(0) >= freed) malloc_trim(0);
}

// Gives back spare memory until `try_count` succeeds. Returns false if it never does.
template <typename TryCount>
bool make_room(size_t bytes, TryCount try_count) {
  for (bool may_have_spare = bytes <= limit(); !try_count(); may_have_spare = reclaim_one()) {
    // The last try comes after a reclaim that found nothing, since another thread may just have freed what there was.
    if (!may_have_spare) return false;
  }
  trim_if_needed();
  return true;
}

// A block that has a reservation is allocated without a stop token, or counted_new.cc would count it a second time.
void* new_reserved_block(size_t bytes) {
  const StopScope uncounted({});
  return ::operator new(bytes, std::nothrow);
}

[[noreturn]] void refused_by_system(size_t bytes) {
  fail(ErrorCode::kResourceExhausted, "out of memory: the system refused {} bytes; raise the process's memory limit",
       bytes);
}

}  // namespace

constinit thread_local bool this_thread_is_in_foreign_code = false;

size_t memory_limit() { return limit(); }

void set_memory_limit(size_t bytes) {
  limit() = bytes;
  while (memory_in_use() > bytes && reclaim_one()) continue;
}

size_t memory_in_use() { return reserved_bytes + counted_heap(); }

bool try_count_heap(int64_t bytes) {
  return make_room(bytes, [bytes] {
    heap_bytes += bytes;
    if (memory_in_use() <= limit()) return true;
    heap_bytes -= bytes;
    return false;
  });
}

void count_heap(int64_t change) {
  heap_bytes += change;
  if (change < 0) freed_bytes += -change;
}

void check_memory_limit() { const MemoryReservation one_more_byte(1); }

MemoryReservation::MemoryReservation(size_t bytes) : bytes_(bytes) {
  const auto try_reserve = [bytes] {
    const size_t most = limit();
    size_t reserved = reserved_bytes;
    do {
      if (bytes > most - std::min(reserved + counted_heap() + headroom, most)) return false;
    } while (!reserved_bytes.compare_exchange_weak(reserved, reserved + bytes));
    return true;
  };
  if (!make_room(bytes, try_reserve)) {
    fail(ErrorCode::kResourceExhausted, "{} more bytes would pass the memory limit of {} bytes ({} are in use)", bytes,
         memory_limit(), memory_in_use());
  }
}

MemoryReservation::~MemoryReservation() { reserved_bytes -= bytes_; }

HeadroomScope::HeadroomScope(size_t bytes) : outer_(std::exchange(headroom, bytes)) {}
HeadroomScope::~HeadroomScope() { headroom = outer_; }

PagesScope::PagesScope() : outer_(std::exchange(prefers_pages, true)) {}
PagesScope::~PagesScope() { prefers_pages = outer_; }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  constexpr size_t kLeastPageBytes = 64 << 10;
  if (bytes >= kLeastPageBytes && prefers_pages) return allocate_pages(bytes);
  MemoryReservation reservation(bytes);
  void* block = new_reserved_block(bytes + kAlignment);
  if (!block) refused_by_system(bytes);
  // The block is aligned by hand. Before glibc 2.38, an aligned allocation cannot reuse a freed one of its size, so the
  // heap would grow.
  return {static_cast<std::byte*>(block) + kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment,
          [block, reservation = std::move(reservation)](std::byte*) {
            ::operator delete(block);
            freed_bytes += reservation.bytes();
          }};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  MemoryReservation reservation(bytes);
  // A huge page starts on a multiple of its size. The slack for that alignment is never touched, so it costs no memory.
  const size_t slack = bytes >= kHugePage ? kHugePage : 1;
  void* mapping = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) refused_by_system(bytes);
  std::byte* data = static_cast<std::byte*>(mapping) + (slack - reinterpret_cast<uintptr_t>(mapping) % slack) % slack;
  if (bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
  return {data, [mapping, slack, reservation = std::move(reservation)](std::byte*) {
#ifdef __SANITIZE_ADDRESS__
            ASAN_UNPOISON_MEMORY_REGION(mapping, reservation.bytes() + slack);
#endif
            munmap(mapping, reservation.bytes() + slack);
          }};
}

}  // namespace cameo

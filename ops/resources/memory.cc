#include "cameo/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "ops/fail.h"
#include "ops/resources/allocate.h"
#include "ops/resources/container_limits.h"

namespace cameo {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<size_t> bytes_in_use = 0;

std::atomic<size_t>& limit() {
  static std::atomic<size_t> bytes = [] {
    const size_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return std::min(machine, read_container_limits().memory_bytes.value_or(machine));
  }();
  return bytes;
}

[[noreturn]] void refused_by_system(size_t bytes) {
  fail(ErrorCode::kResourceExhausted, "out of memory: the system refused {} bytes; raise the process's memory limit",
       bytes);
}

}  // namespace

size_t memory_limit() { return limit(); }

void set_memory_limit(size_t bytes) { limit() = bytes; }

size_t memory_in_use() { return bytes_in_use; }

MemoryReservation::MemoryReservation(size_t bytes) : bytes_(bytes) {
  const size_t most = limit();
  size_t used = bytes_in_use;
  do {
    if (bytes > most - std::min(used, most)) {
      fail(ErrorCode::kResourceExhausted, "{} more bytes would pass the memory limit of {} bytes ({} are in use)",
           bytes, most, used);
    }
  } while (!bytes_in_use.compare_exchange_weak(used, used + bytes));
}

MemoryReservation::~MemoryReservation() { bytes_in_use -= bytes_; }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  MemoryReservation reservation(bytes);
  // Aligned by hand: before glibc 2.38 an aligned allocation cannot reuse a freed one of its size, and the heap grows.
  void* block = ::operator new(bytes + kAlignment, std::nothrow);
  if (!block) refused_by_system(bytes);
  return {static_cast<std::byte*>(block) + kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment,
          [block, reservation = std::move(reservation)](std::byte*) { ::operator delete(block); }};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  MemoryReservation reservation(bytes);
  // A huge page starts on a multiple of its size. The slack that gets there is never touched, so it costs no memory.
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

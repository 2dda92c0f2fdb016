// Replaces operator new, so that whatever a run or a load builds on the heap counts against the memory limit: strings,
// sequences, parsed files, graphs, plans, and the working vectors of every kernel. Only the `cameo` command links this
// file, because a library must leave the allocator to its program.
//
// A block is counted, and may be refused with std::bad_alloc, exactly when its thread has a stop token. Such code must
// already be ready for an exception, and its caller turns that into an error for one request or one load. Code that is
// not ready, such as a plug-in or another library, is called inside a ForeignCode scope.

#include <malloc.h>

#include <cstdlib>
#include <exception>
#include <new>

#include "ops/resources/foreign_code.h"
#include "ops/resources/heap.h"
#include "ops/resources/stop.h"

namespace cameo {
namespace {

// A thread reports to the ledger only when this much has added up, so that most blocks touch no shared counter.
constexpr int64_t kReportBytes = 16 << 10;

// This is what malloc keeps in front of each block.
constexpr int64_t kHeaderBytes = sizeof(size_t);

constinit thread_local int64_t unreported_bytes = 0;

bool is_counting() { return static_cast<bool>(this_thread_checkpoints.stop); }

// The last usable byte of a block says whether the block was counted, since any thread may free it at any later time.
unsigned char& counted_flag(void* block, size_t usable) { return static_cast<unsigned char*>(block)[usable - 1]; }

bool try_count(int64_t bytes) {
  if (unreported_bytes + bytes < kReportBytes) {
    unreported_bytes += bytes;
    return true;
  }
  const int64_t earlier = std::exchange(unreported_bytes, 0);
  // A second exception would end the process, so nothing is refused while one is unwinding the stack.
  if (this_thread_is_in_foreign_code || std::uncaught_exceptions() > 0) {
    count_heap(earlier + bytes);
    return true;
  }
  if (try_count_heap(earlier + bytes)) return true;
  count_heap(earlier);
  return false;
}

void* new_block(size_t bytes) {
  void* block = bytes < SIZE_MAX ? std::malloc(bytes + 1) : nullptr;
  if (!block) throw std::bad_alloc();
  const size_t usable = malloc_usable_size(block);
  const bool is_counted = is_counting();
  if (is_counted && !try_count(usable + kHeaderBytes)) {
    std::free(block);
    throw std::bad_alloc();
  }
  counted_flag(block, usable) = is_counted;
  return block;
}

void delete_block(void* block) {
  if (!block) return;
  const size_t usable = malloc_usable_size(block);
  if (counted_flag(block, usable)) unreported_bytes -= usable + kHeaderBytes;
  std::free(block);
  // A thread that has left its run may end soon, so it reports all that it has.
  if (unreported_bytes != 0 && (unreported_bytes < -kReportBytes || !is_counting())) {
    count_heap(std::exchange(unreported_bytes, 0));
  }
}

}  // namespace
}  // namespace cameo

// The standard library's forms for arrays and for std::nothrow call these.
void* operator new(size_t bytes) { return cameo::new_block(bytes); }
void operator delete(void* block) noexcept { cameo::delete_block(block); }
void operator delete(void* block, size_t) noexcept { cameo::delete_block(block); }

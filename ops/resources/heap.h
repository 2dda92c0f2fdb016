#pragma once

#include <cstdint>

// counted_new.cc uses these functions to report the heap blocks of runs and loads to the ledger.
namespace cameo {

// Counts more bytes of heap, after it has made room for them. If there is no room, it counts nothing and returns false.
bool try_count_heap(int64_t bytes);

// Changes the count without looking at the limit. The change is negative when blocks have been freed.
void count_heap(int64_t change);

}  // namespace cameo

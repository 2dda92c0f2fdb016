#pragma once

#include <cstddef>
#include <memory>

namespace cameo {

// A cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;

// Aligned, uninitialised, and counted against the memory budget.
std::shared_ptr<std::byte> allocate(size_t bytes);

// The same, straight from the system, for weights and arenas: zeroed, on huge pages where the system has them, and
// given back the moment it is freed.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

}  // namespace cameo

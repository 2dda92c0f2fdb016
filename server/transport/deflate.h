#pragma once

#include <cstddef>
#include <optional>

#include "server/transport/rope.h"

namespace cameo::server {

// HTTP and gRPC use these two wrappers of DEFLATE. Both protocols give the zlib wrapper the name "deflate".
enum class Wrapper { kGzip, kZlib };

// The results of both functions count against the memory limit as they grow.

// Returns nothing as soon as the result passes `max_bytes`. Throws unless `packed` is one whole stream.
std::optional<Rope> inflated(const Rope& packed, Wrapper wrapper, size_t max_bytes);

Rope deflated(const Rope& plain, Wrapper wrapper);

}  // namespace cameo::server

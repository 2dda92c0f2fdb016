#pragma once

#include <cstddef>
#include <optional>

#include "server/transport/rope.h"

namespace cameo::server {

// The two wrappers of DEFLATE that HTTP and gRPC use. Both call zlib's "deflate".
enum class Wrapper { kGzip, kZlib };

// Each result counts against the memory limit as it grows.

// Gives nothing as soon as the result passes `max_bytes`. Throws unless `packed` is one whole stream.
std::optional<Rope> inflated(const Rope& packed, Wrapper wrapper, size_t max_bytes);

Rope deflated(const Rope& plain, Wrapper wrapper);

}  // namespace cameo::server

#pragma once

#include "server/options.h"

namespace cameo::server {

// Serves until SIGTERM or SIGINT, then answers what it has accepted and returns. Throws if it cannot start.
// Call it before any other thread exists, so that all of them leave those signals to it.
void serve(const ServerOptions& options);

}  // namespace cameo::server

#pragma once

#include <memory>

#include "server/memory/memory_watch.h"
#include "server/service.h"
#include "server/transport/front_end.h"

namespace cameo::server {

// Serves the inference protocol over gRPC, with the standard health and reflection services.
std::unique_ptr<FrontEnd> listen_grpc(Service& service, MemoryWatch& memory, const Endpoint& endpoint);

}  // namespace cameo::server

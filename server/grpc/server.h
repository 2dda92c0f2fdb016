#pragma once

#include <memory>

#include "server/core/front_end.h"
#include "server/service.h"

namespace cameo::server {

// Serves the inference protocol over gRPC, with the standard health and reflection services.
std::unique_ptr<FrontEnd> listen_grpc(Service& service, const Endpoint& endpoint);

}  // namespace cameo::server

#pragma once

#include <memory>

#include "server/http/message.h"
#include "server/service.h"

namespace cameo::server {

// The protocol's routes, under /v2.
std::unique_ptr<HttpHandler> inference_routes(Service& service);

// /metrics
std::unique_ptr<HttpHandler> metrics_routes(Service& service);

}  // namespace cameo::server

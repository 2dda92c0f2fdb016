#pragma once

#include <memory>

#include "server/http/message.h"
#include "server/options.h"
#include "server/transport/front_end.h"

namespace cameo::server {

// Serves HTTP/1.1 within `limits`, and leaves the meaning of requests to `handler`.
std::unique_ptr<FrontEnd> listen_http(std::unique_ptr<HttpHandler> handler, const Endpoint& endpoint,
                                      const Limits& limits);

}  // namespace cameo::server

#pragma once

#include <cstddef>
#include <optional>

#include "server/http/message.h"
#include "server/transport/deflate.h"

namespace cameo::server {

// Inflates the body if Content-Encoding says so. Returns an error response if the result is too large or the encoding
// is unknown.
std::optional<HttpResponse> decompress(HttpRequest& request, size_t max_bytes);

std::optional<Wrapper> accepted_encoding(const HttpRequest& request);
void compress(HttpResponse& response, Wrapper encoding);

}  // namespace cameo::server

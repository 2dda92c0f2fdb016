#pragma once

#include <cstddef>
#include <optional>

#include "server/http/message.h"
#include "server/transport/deflate.h"

namespace cameo::server {

// Inflates the body if Content-Encoding says so. Returns the refusal of one that is too large or of an unknown kind.
std::optional<HttpResponse> decompress(HttpRequest& request, size_t max_bytes);

std::optional<Wrapper> accepted_encoding(const HttpRequest& request);
void compress(HttpResponse& response, Wrapper encoding);

}  // namespace cameo::server

#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "server/http/message.h"

namespace cameo::server {

// Inflates the body if Content-Encoding says so. Returns the refusal of one that is damaged, too large or unknown.
std::optional<HttpResponse> decompress(HttpRequest& request, size_t max_bytes);

enum class Encoding { kIdentity, kGzip, kDeflate };

Encoding accepted_encoding(const HttpRequest& request);
void compress(HttpResponse& response, Encoding encoding);

}  // namespace cameo::server

#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/http/message.h"
#include "server/operations.h"

namespace cameo::server::http_codec {

// Builds the operation's request from a JSON body and from `fields`, the parts of the path by the fields that they set.
MessagePtr decode(const Operation& operation, const std::map<std::string, std::string>& fields, std::string_view body,
                  int max_depth, MemoryTally& memory);

// Writes the reply in Triton's JSON, which differs from protobuf's: 64-bit integers are numbers, and default values are
// written.
HttpResponse encode(const Message& reply, bool is_stopping);

}  // namespace cameo::server::http_codec

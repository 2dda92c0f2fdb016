#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/http/message.h"
#include "server/operations.h"

namespace cameo::server::http_codec {

// The operation's message, from a JSON body and from the parts of the path, each named after its field.
MessagePtr decode(const Operation& operation, const std::map<std::string, std::string>& fields, std::string_view body,
                  int max_depth, MemoryTally& memory);

// In Triton's JSON, which is not protobuf's: 64-bit integers are numbers, and default values are written.
HttpResponse encode(const Message& reply, bool is_stopping);

}  // namespace cameo::server::http_codec

#pragma once

#include <rapidjson/document.h>

#include <string>
#include <string_view>

#include "server/json/writer.h"
#include "server/memory/tally.h"

namespace cameo::server {

using Json = rapidjson::Value;

// Parses the body of a request. It must be a JSON object, in which NaN and Infinity may appear without quotes.
//
// The `data` of a tensor is left as text, to be read straight into the tensor once its type is known. A tree of it
// would take up to sixteen times the size of the body, and would pass each number through a double.
class JsonBody {
 public:
  // `text` must outlive this object, and empty text counts as an empty object. `memory` counts the parsed form, and the
  // copies that the caller will make of its strings. This throws if the text is malformed or passes a limit.
  JsonBody(std::string_view text, int max_depth, MemoryTally& memory);

  const Json& root() const { return document_; }
  std::string_view text_of_data(const Json& data) const;

 private:
  std::string_view text_;
  rapidjson::Document document_;
};

// Returns the member, or null if it is missing or null. Throws if it has another type.
const Json* find_member(const Json& object, const char* key, rapidjson::Type type);

inline std::string text_of(const Json& string) { return {string.GetString(), string.GetStringLength()}; }

}  // namespace cameo::server

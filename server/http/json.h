#pragma once

#include <rapidjson/document.h>
#include <rapidjson/writer.h>

#include <string>
#include <string_view>

namespace cameo::server {

using Json = rapidjson::Value;

// The body of a request: an object, in which NaN and Infinity may stand bare.
//
// The `data` of a tensor is left as text, to be read straight into the tensor once its type is known. A tree of it
// would take up to sixteen times the size of the body, and would pass each number through a double.
class JsonBody {
 public:
  // `text` must outlive this. Throws if it is malformed or past a limit. No text at all is an empty object.
  JsonBody(std::string_view text, int max_depth);

  const Json& root() const { return document_; }
  std::string_view text_of_data(const Json& data) const;

 private:
  std::string_view text_;
  rapidjson::Document document_;
};

// A member that may be missing or null. Throws if it has another type.
const Json* find_member(const Json& object, const char* key, rapidjson::Type type);

inline std::string text_of(const Json& string) { return {string.GetString(), string.GetStringLength()}; }

// RapidJSON's stream concept, over a string.
struct StringSink {
  using Ch = char;
  void Put(char c) { text += c; }
  void Flush() {}

  std::string text;
};

class JsonWriter : private StringSink, public rapidjson::Writer<StringSink> {
 public:
  JsonWriter() : Writer(static_cast<StringSink&>(*this)) {}

  // Names and messages come from users' files, so whatever is not UTF-8 in them is written as escapes.
  void string(std::string_view value);

  void member(const char* key, std::string_view value) {
    Key(key);
    string(value);
  }

  // With the fewest digits that read back as the same value.
  void number(float value);
  void number(double value);

  std::string take() { return std::move(text); }
};

}  // namespace cameo::server

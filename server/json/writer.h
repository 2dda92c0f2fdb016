#pragma once

#include <rapidjson/writer.h>

#include <string>
#include <string_view>

namespace cameo::server {

// Implements RapidJSON's output stream concept over a string.
struct StringSink {
  using Ch = char;
  void Put(char c) { text += c; }
  void Flush() {}

  std::string text;
};

// Writes JSON into a string. It extends RapidJSON's writer to any bytes in strings, and to NaN and the infinities.
class JsonWriter : private StringSink, public rapidjson::Writer<StringSink> {
 public:
  JsonWriter() : Writer(static_cast<StringSink&>(*this)) {}

  // Names and messages come from users' files, so whatever is not UTF-8 in them is written as escapes.
  void string(std::string_view value);

  void member(const char* key, std::string_view value) {
    Key(key);
    string(value);
  }

  // These write the fewest digits that read back as the same value.
  void number(float value);
  void number(double value);

  void reserve(size_t bytes) { text.reserve(bytes); }
  const std::string& written() const { return text; }
  std::string take() { return std::move(text); }
};

}  // namespace cameo::server

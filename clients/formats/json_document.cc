#include "clients/formats/json_document.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>

#include "clients/formats/bad_input.h"
#include "server/json/number.h"
#include "server/text/text.h"

namespace cameo {
namespace {

struct ExactDocument : rapidjson::Document {
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return server::add_number(*this, {text, size});
  }

  // The parser checks the bytes of a string, but lets an escape such as \udc00 stand alone.
  bool String(const char* text, rapidjson::SizeType size, bool copy) {
    if (!server::is_utf8({text, size})) throw bad_input("a string has half of a surrogate pair, which is no character");
    return rapidjson::Document::String(text, size, copy);
  }
  bool Key(const char* text, rapidjson::SizeType size, bool copy) { return String(text, size, copy); }
};

}  // namespace

rapidjson::Document parse_json_document(std::string_view text) {
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseValidateEncodingFlag |
                              rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag;
  rapidjson::MemoryStream bytes(text.data(), text.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> characters(bytes);
  ExactDocument document;
  auto read = [&](rapidjson::Document&) {
    rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>> reader;
    const rapidjson::ParseResult result = reader.Parse<kFlags>(characters, document);
    if (!result.IsError()) return true;
    throw bad_input("it is not valid JSON at line {}: {}",
                    std::ranges::count(text.substr(0, result.Offset()), '\n') + 1, server::describe(result));
  };
  return std::move(document.Populate(read));
}

}  // namespace cameo

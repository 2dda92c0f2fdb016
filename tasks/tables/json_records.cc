#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <re2/re2.h>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"
#include "tasks/tables/rows.h"

namespace cameo::tables {
namespace {

// Implements RapidJSON's input stream concept over blocks.
class BlockStream {
 public:
  using Ch = char;

  explicit BlockStream(const NextBlock& next_block) : next_block_(next_block), block_(next_block()) {}

  bool is_over() const { return block_.empty(); }

  // RapidJSON gathers a whole string before it reports it, so the limit on a record is kept here.
  void start_record() { record_start_ = position_; }

  char Peek() const { return block_.empty() ? '\0' : block_.front(); }
  size_t Tell() const { return position_; }
  char Take() {
    if (block_.empty()) return '\0';
    if (++position_ - record_start_ > kMaxRowBytes) reject("a record may have {} bytes", kMaxRowBytes);
    const char taken = block_.front();
    block_.remove_prefix(1);
    if (block_.empty()) block_ = next_block_();
    return taken;
  }

  // Only a parse in place would call these.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*c*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  const NextBlock& next_block_;
  std::string_view block_;
  size_t position_ = 0;
  size_t record_start_ = 0;
};

class RecordHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RecordHandler> {
 public:
  RecordHandler(BlockStream& stream, const std::function<void(const Cells&, Row&)>& take)
      : stream_(stream), take_(take) {}

  int64_t number() const { return finished_ + 1; }

  bool StartArray() {
    if (is_in_list_ || is_in_record_) refuse_nesting();
    return is_in_list_ = true;
  }

  bool EndArray(rapidjson::SizeType /*count*/) {
    is_in_list_ = false;
    return true;
  }

  bool StartObject() {
    if (is_in_record_) refuse_nesting();
    return is_in_record_ = true;
  }

  bool EndObject(rapidjson::SizeType /*count*/) {
    row_.number = ++finished_;
    take_(keys_, row_);
    keys_.clear();
    row_.cells.clear();
    stream_.start_record();
    is_in_record_ = false;
    return true;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (keys_.size() == kMaxColumns) reject("record {}: a record may have {} members", number(), kMaxColumns);
    keys_.emplace_back(text, size);
    return true;
  }

  // Numbers come this way too, as they were written.
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return add({text, size}); }
  bool Bool(bool truth) { return add(truth ? "true" : "false"); }
  bool Null() { return add(""); }

 private:
  bool add(std::string_view cell) {
    if (!is_in_record_) refuse_nesting();
    if (cell.size() > kMaxCellBytes) reject("record {}: a value may have {} bytes", number(), kMaxCellBytes);
    checkpoint(100);
    row_.cells.emplace_back(cell);
    return true;
  }

  [[noreturn]] void refuse_nesting() const {
    if (!is_in_record_) reject("record {} is not an object", number());
    reject("record {}: '{}' must be a single value, as to_json(orient='records') writes it", number(),
           printable(keys_.back()));
  }

  BlockStream& stream_;
  const std::function<void(const Cells&, Row&)>& take_;
  Cells keys_;
  Row row_;
  int64_t finished_ = 0;
  bool is_in_list_ = false;
  bool is_in_record_ = false;
};

}  // namespace

void read_json_records(const NextBlock& next_block, const std::function<void(const Cells&, Row&)>& take) {
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                              rapidjson::kParseStopWhenDoneFlag;
  BlockStream stream(next_block);
  RecordHandler handler(stream, take);
  rapidjson::Reader reader;
  for (; !stream.is_over(); rapidjson::SkipWhitespace(stream)) {
    const rapidjson::ParseResult result = reader.Parse<kFlags>(stream, handler);
    if (!result.IsError()) continue;
    reject("record {}: it is not valid JSON: {}", handler.number(), rapidjson::GetParseError_En(result.Code()));
  }
}

bool starts_with_records(std::string_view start) {
  static const RE2 kStart(R"((?s)^(\xef\xbb\xbf)?(\s|//[^\n]*\n|/\*.*?\*/)*(\[\s*)?\{\s*["}])", RE2::Latin1);
  return RE2::PartialMatch({start.data(), start.size()}, kStart);
}

}  // namespace cameo::tables

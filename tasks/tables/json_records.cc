#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <re2/re2.h>

#include "tasks/support/errors.h"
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
  RecordHandler(BlockStream& stream, const std::function<void(const Record&)>& take) : stream_(stream), take_(take) {}

  int64_t number() const { return record_.row.number; }

  bool StartArray() {
    if (is_in_list_ || is_in_record_) return descend();
    return is_in_list_ = true;
  }

  bool StartObject() {
    if (is_in_record_) return descend();
    return is_in_record_ = true;
  }

  bool EndArray(rapidjson::SizeType /*count*/) {
    if (depth_ > 0) return ascend();
    is_in_list_ = false;
    return true;
  }

  bool EndObject(rapidjson::SizeType /*count*/) {
    if (depth_ > 0) return ascend();
    take_(record_);
    record_.keys.clear();
    record_.row.cells.clear();
    record_.nested.clear();
    ++record_.row.number;
    stream_.start_record();
    is_in_record_ = false;
    return true;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (depth_ > 0) return true;
    if (record_.keys.size() == kMaxColumns) reject("record {}: a record may have {} members", number(), kMaxColumns);
    record_.keys.emplace_back(text, size);
    return true;
  }

  // Numbers come this way too, as they were written.
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return add({text, size}); }
  bool Bool(bool truth) { return add(truth ? "true" : "false"); }
  bool Null() { return add(""); }

 private:
  bool add(std::string_view cell) {
    if (!is_in_record_) reject("record {} is not an object", number());
    if (cell.size() > kMaxCellBytes) reject("record {}: a value may have {} bytes", number(), kMaxCellBytes);
    checkpoint(100);
    if (depth_ == 0) record_.row.cells.emplace_back(cell);
    return true;
  }

  // A member that is a list or an object is passed over, since the model may not need it.
  bool descend() {
    constexpr int kMaxDepth = 64;  // The parser is recursive.
    if (depth_ == 0) record_.nested.push_back(static_cast<int>(record_.row.cells.size()));
    add("");
    if (++depth_ > kMaxDepth) reject("record {}: a value may be nested {} deep", number(), kMaxDepth);
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  BlockStream& stream_;
  const std::function<void(const Record&)>& take_;
  Record record_{.row = {1}};
  int depth_ = 0;  // This counts the lists and objects that are open inside the record.
  bool is_in_list_ = false;
  bool is_in_record_ = false;
};

}  // namespace

void read_json_records(const NextBlock& next_block, const std::function<void(const Record&)>& take) {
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
  static const RE2 kStart(R"((?s)^(\s|//[^\n]*\n|/\*.*?\*/)*(\[\s*)?\{\s*["}])", RE2::Latin1);
  return RE2::PartialMatch({start.data(), start.size()}, kStart);
}

}  // namespace cameo::tables

#include "tasks/tables/table_text.h"

#include <re2/re2.h>

#include <cerrno>
#include <cstdint>
#include <utility>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tables {
namespace {

using namespace std::string_view_literals;

// iconv loads a module for each name, and reads options from it. So a server's clients get only what spreadsheets save.
bool is_offered(const std::string& encoding) {
  static const RE2 kNames(
      R"((?i)utf-?(16|32)([bl]e)?|(windows-|cp)(125\d|874)|cp(437|85\d|866|93[26]|949|950)|iso-8859-\d\d?|latin\d|)"
      R"(us-ascii|macintosh|koi8-[ru]|shift_jis|euc-jp|euc-kr|gbk|gb2312|gb18030|big5)");
  return RE2::FullMatch(encoding, kNames);
}

// A table that was copied from a chat or a README may still have the lines of backticks around it.
std::string_view without_fence(std::string_view text) {
  static const RE2 kFenced(R"((?s)```\w*[\r\n]+(.*[\r\n])```\s*)", RE2::Latin1);
  re2::StringPiece inside;
  return RE2::FullMatch({text.data(), text.size()}, kFenced, &inside) ? std::string_view(inside.data(), inside.size())
                                                                      : text;
}

}  // namespace

TableText::TableText(NextBlock bytes, const std::string& encoding)
    : bytes_(std::move(bytes)), unread_(bytes_()), encoding_(encoding) {
  if (unread_.starts_with("PK\3\4")) reject("it is a workbook or an archive; save it as CSV");
  const bool is_whole = unread_.size() < kBlockBytes;
  if (unread_.starts_with("\xef\xbb\xbf")) {
    unread_.remove_prefix(3);
    encoding_.clear();
  } else if (unread_.starts_with("\xff\xfe\0\0"sv) || unread_.starts_with("\0\0\xfe\xff"sv)) {
    encoding_ = "UTF-32";
  } else if (unread_.starts_with("\xff\xfe") || unread_.starts_with("\xfe\xff")) {
    encoding_ = "UTF-16";
  }
  if (!encoding_.empty() && !equal_without_case(encoding_, "utf-8") && !equal_without_case(encoding_, "utf8")) {
    iconv_t converter = is_offered(encoding_) ? iconv_open("UTF-8", encoding_.c_str()) : nullptr;
    if (!converter || reinterpret_cast<intptr_t>(converter) == -1) {
      reject("cameo knows no encoding '{}'; give a name such as windows-1252, utf-16le or shift_jis",
             printable(encoding_));
    }
    converter_.reset(converter);
  }
  first_ = next();
  if (is_whole) first_ = without_fence(first_);
}

std::string_view TableText::next() {
  if (!first_.empty()) return std::exchange(first_, {});
  return converter_ ? decode_block() : next_bytes();
}

std::string_view TableText::next_bytes() {
  if (unread_.empty()) unread_ = bytes_();
  const std::string_view block = unread_.substr(0, kBlockBytes);
  unread_.remove_prefix(block.size());
  return block;
}

std::string_view TableText::decode_block() {
  // A byte becomes at most one character, and iconv may have held one back to see whether an accent follows it.
  constexpr size_t kBytesPerCharacter = 4;
  while (true) {
    const std::string_view block = next_bytes();
    checkpoint(5 * std::ssize(block));
    undecoded_ += block;
    decoded_.resize(kBytesPerCharacter * (undecoded_.size() + 1));
    char *from = undecoded_.data(), *to = decoded_.data();
    size_t left = undecoded_.size(), room = decoded_.size();
    // Without input, iconv gives up what it has held back.
    const bool has_failed = iconv(converter_.get(), left > 0 ? &from : nullptr, &left, &to, &room) == SIZE_MAX;
    const bool is_cut = has_failed && errno == EINVAL && !block.empty();
    position_ += undecoded_.size() - left;
    if (has_failed && !is_cut) reject("it is not valid {} at byte {}", encoding_, position_);
    undecoded_.erase(0, undecoded_.size() - left);
    if (to != decoded_.data() || block.empty()) return {decoded_.data(), to};
  }
}

}  // namespace cameo::tables

#pragma once

#include <iconv.h>

#include <memory>
#include <string>
#include <string_view>

#include "tasks/tables/rows.h"

namespace cameo::tables {

// Gives the bytes of a table as UTF-8, a block at a time.
class TableText {
 public:
  // A block this large has the header and enough rows to show the layout.
  static constexpr size_t kBlockBytes = 1 << 20;

  // The first block of `bytes` must have kBlockBytes, or the whole file. The encoding is that of a byte-order mark, or
  // else `encoding`, or UTF-8 if that is empty.
  TableText(NextBlock bytes, const std::string& encoding);

  // Returns the start of the text, until next() is first called.
  std::string_view start() const { return first_; }

  // This is a NextBlock for the whole text.
  std::string_view next();

 private:
  std::string_view next_bytes();
  std::string_view decode_block();

  const NextBlock bytes_;
  std::string_view unread_;
  std::string_view first_;

  // These serve any other encoding than UTF-8.
  std::string encoding_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string undecoded_;  // A block may end in the middle of a character.
  std::string decoded_;
  size_t position_ = 0;
};

}  // namespace cameo::tables

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/compiler/onnx/file/file.h"

// These classes read protobuf's wire format one field at a time. Generated message classes would copy every weight, and
// cannot read more than 2 GB.
namespace cameo::onnx {

// A WireSource supplies the bytes to be parsed, from a buffer or from a file that it reads through a sliding window.
class WireSource {
 public:
  explicit WireSource(std::string_view bytes) : window_(bytes), size_(std::ssize(bytes)) {}
  explicit WireSource(std::shared_ptr<const File> file) : file_(std::move(file)), size_(file_->size()) {}

  const std::shared_ptr<const File>& file() const { return file_; }
  int64_t size() const { return size_; }

  // The result is valid until the next call.
  std::string_view view(int64_t offset, int64_t size);

 private:
  std::shared_ptr<const File> file_;
  std::string buffer_;
  std::string_view window_;
  int64_t window_offset_ = 0;
  int64_t size_;
};

// Steps through the fields of one message. A field that is not asked for is skipped unread.
class Message {
 public:
  explicit Message(WireSource& source) : Message(source, 0, source.size(), 0) {}

  // Moves to the next field and returns its number, or 0 at the end.
  int next();

  // Returns how many messages enclose this one.
  int depth() const { return depth_; }

  // These return the value of the current field. Each throws if the field is of another kind.
  int64_t integer() const;
  std::string text() const;
  Message message() const;
  FileRange range() const;  // The range has no file when the source is a buffer.

  // Appends the values of a repeated field, packed or not. Floats of `width` bytes are appended as they are stored.
  void append_integers(std::vector<int64_t>& values) const;
  void append_floats(int width, std::string& bytes) const;

  bool is_delimited() const { return kind_ == kDelimited; }

 private:
  enum Kind { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  Message(WireSource& source, int64_t begin, int64_t end, int depth)
      : source_(&source), position_(begin), end_(end), depth_(depth) {}

  uint64_t read_varint();
  void require(bool condition) const;

  WireSource* source_;
  int64_t position_;  // This is where the next field starts.
  int64_t end_;
  int depth_;
  int kind_ = kVarint;
  uint64_t value_ = 0;  // This is a varint's value, or else the size of the bytes that end at `position_`.
};

// Each appends one field to a message.
void write_integer(std::string& message, int field, int64_t value);
void write_bytes(std::string& message, int field, std::string_view bytes);

}  // namespace cameo::onnx

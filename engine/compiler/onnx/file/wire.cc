#include "engine/compiler/onnx/file/wire.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "cameo/error.h"
#include "ops/resources/stop.h"

namespace cameo::onnx {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr int64_t kWindowBytes = 32 << 10;
constexpr int64_t kMaxVarintBytes = 10;
constexpr int kMaxDepth = 256;

void write_varint(std::string& message, uint64_t value) {
  uint8_t bytes[kMaxVarintBytes];
  message.append(bytes, CodedOutputStream::WriteVarint64ToArray(value, bytes));
}

}  // namespace

std::string_view WireSource::view(int64_t offset, int64_t size) {
  if (offset < window_offset_ || offset + size > window_offset_ + std::ssize(window_)) {
    buffer_.resize(std::min(std::max(size, kWindowBytes), size_ - offset));
    file_->read(offset, std::ssize(buffer_), buffer_.data());
    window_ = buffer_;
    window_offset_ = offset;
  }
  return window_.substr(offset - window_offset_, size);
}

int Message::next() {
  if (position_ == end_) return 0;
  const int64_t start = position_;
  const uint64_t tag = read_varint();
  require(tag >> 3 != 0 && tag >> 32 == 0);
  kind_ = static_cast<int>(tag & 7);
  require(kind_ == kVarint || kind_ == kDelimited || kind_ == kFixed32 || kind_ == kFixed64);
  value_ = kind_ == kFixed32 ? 4 : kind_ == kFixed64 ? 8 : read_varint();
  if (kind_ != kVarint) {
    if (value_ > end_ - position_) {
      require(depth_ == 0 && value_ >> 48 == 0);
      throw Error(
          ErrorCode::kInvalidModel,
          fmt::format("it is cut off: it has {} bytes, but the field at byte {} reaches to byte {}; download or "
                      "copy it again",
                      end_, start, position_ + value_));
    }
    position_ += static_cast<int64_t>(value_);
  }
  return static_cast<int>(tag >> 3);
}

int64_t Message::integer() const {
  require(kind_ == kVarint);
  return static_cast<int64_t>(value_);
}

std::string Message::text() const {
  const FileRange bytes = range();
  return std::string(source_->view(bytes.offset, bytes.size));
}

Message Message::message() const {
  require(is_delimited());
  if (depth_ == kMaxDepth) {
    throw Error(ErrorCode::kResourceExhausted, fmt::format("its messages nest past the limit of {}", kMaxDepth));
  }
  return {*source_, position_ - static_cast<int64_t>(value_), position_, depth_ + 1};
}

FileRange Message::range() const {
  require(is_delimited());
  const auto size = static_cast<int64_t>(value_);
  return {source_->file(), position_ - size, size};
}

void Message::append_integers(std::vector<int64_t>& values) const {
  if (!is_delimited()) return values.push_back(integer());
  for (Message packed = message(); packed.position_ < packed.end_;) {
    values.push_back(static_cast<int64_t>(packed.read_varint()));
  }
}

void Message::append_floats(int width, std::string& bytes) const {
  require(is_delimited() ? value_ % width == 0 : kind_ == (width == 4 ? kFixed32 : kFixed64));
  const auto size = static_cast<int64_t>(value_);
  bytes += source_->view(position_ - size, size);
}

uint64_t Message::read_varint() {
  checkpoint(20);
  const std::string_view bytes = source_->view(position_, std::min(kMaxVarintBytes, end_ - position_));
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  uint64_t value = 0;
  require(stream.ReadVarint64(&value));
  position_ += stream.CurrentPosition();
  return value;
}

void Message::require(bool condition) const {
  if (condition) return;
  throw Error(ErrorCode::kInvalidModel,
              fmt::format("it is damaged or not ONNX: byte {} of {} breaks the format; download or export it again",
                          position_, source_->size()));
}

void write_integer(std::string& message, int field, int64_t value) {
  write_varint(message, field << 3);
  write_varint(message, value);
}

void write_bytes(std::string& message, int field, std::string_view bytes) {
  write_varint(message, field << 3 | 2);
  write_varint(message, bytes.size());
  message += bytes;
}

}  // namespace cameo::onnx

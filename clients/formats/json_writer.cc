#include "clients/formats/json_writer.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <optional>

#include "clients/formats/bad_input.h"
#include "clients/formats/numbers.h"
#include "server/core/text.h"

namespace cameo {

struct JsonWriter::Stream {
  using Utf8 = rapidjson::UTF8<>;

  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer, Utf8, Utf8, rapidjson::CrtAllocator, rapidjson::kWriteNanAndInfFlag>
      writer{buffer};
};

JsonWriter::JsonWriter() : stream_(std::make_unique<Stream>()) {}
JsonWriter::~JsonWriter() = default;

void JsonWriter::object(const std::function<void()>& write_members) {
  stream_->writer.StartObject();
  write_members();
  stream_->writer.EndObject();
}

void JsonWriter::array(const std::function<void()>& write_entries) {
  stream_->writer.StartArray();
  write_entries();
  stream_->writer.EndArray();
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  return *this;
}

void JsonWriter::value(std::string_view text) {
  const std::string valid = server::as_utf8(text);
  stream_->writer.String(valid.data(), valid.size());
}

void JsonWriter::value(double number) { stream_->writer.Double(number); }

void JsonWriter::literal(std::string_view text) {
  stream_->writer.RawValue(text.data(), text.size(), rapidjson::kNumberType);
}

void JsonWriter::value(const Tensor& tensor, const Port& port) {
  if (tensor.dtype() == DType::kOptional) return tensor.size() == 0 ? null() : value(tensor.values<Tensor>()[0]);
  if (tensor.dtype() == DType::kMap) {
    const Tensor keys = tensor.values<Tensor>()[0].cast(DType::kString);
    if (keys.size() == 0) return object([] {});
    const auto names = keys.values<std::string>();
    return value(tensor.values<Tensor>()[1], {.labels = {names.begin(), names.end()}});
  }

  const std::optional<Numbers> numbers = is_plain(tensor.dtype()) ? std::optional(Numbers(tensor)) : std::nullopt;
  const auto write_element = [&](int64_t index) {
    if (numbers) return literal(numbers->text(index));
    if (tensor.dtype() == DType::kString) {
      const std::string& text = tensor.values<std::string>()[index];
      if (!server::is_utf8(text)) throw bad_input("string {} is not UTF-8, as JSON must be; use -o FILE.npz", index);
      return value(text);
    }
    value(tensor.values<Tensor>()[index]);
  };

  int64_t next = 0;
  const std::function<void(int)> write_from_axis = [&](int axis) {
    if (axis == tensor.rank()) return write_element(next++);
    const int64_t length = tensor.shape()[axis];
    if (axis + 1 == tensor.rank() && length > 0 && length == std::ssize(port.labels)) {
      return object([&] {
        for (const std::string& label : port.labels) {
          key(label);
          write_element(next++);
        }
      });
    }
    array([&] {
      for (int64_t i = 0; i < length; ++i) write_from_axis(axis + 1);
    });
  };
  write_from_axis(0);
}

std::string JsonWriter::text() const {
  return std::string(stream_->buffer.GetString(), stream_->buffer.GetSize()) + '\n';
}

}  // namespace cameo

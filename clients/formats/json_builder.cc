#include "clients/formats/json_builder.h"

#include <cmath>
#include <optional>

#include "clients/formats/bad_input.h"
#include "server/json/writer.h"
#include "tasks/support/numbers.h"
#include "tasks/support/text.h"

namespace cameo {

JsonBuilder::JsonBuilder() : writer_(std::make_unique<server::JsonWriter>()) {}
JsonBuilder::~JsonBuilder() = default;

void JsonBuilder::object(const std::function<void()>& write_members) {
  writer_->StartObject();
  write_members();
  writer_->EndObject();
}

void JsonBuilder::array(const std::function<void()>& write_entries) {
  writer_->StartArray();
  write_entries();
  writer_->EndArray();
}

JsonBuilder& JsonBuilder::key(std::string_view name) {
  value(name);
  return *this;
}

void JsonBuilder::value(std::string_view text) { writer_->string(text); }

void JsonBuilder::value(double number) {
  std::isfinite(number) ? void(writer_->Double(number)) : writer_->number(number);
}

void JsonBuilder::literal(std::string_view text) {
  writer_->RawValue(text.data(), text.size(), rapidjson::kNumberType);
}

void JsonBuilder::value(const Tensor& tensor, const Port& port) {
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
      if (!is_utf8(text)) throw bad_input("string {} is not UTF-8, as JSON must be; use -o FILE.npz", index);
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

std::string JsonBuilder::text() const { return writer_->written() + '\n'; }

}  // namespace cameo

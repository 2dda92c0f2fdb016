#include "clients/formats/json_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "clients/formats/bad_input.h"
#include "tasks/support/json_document.h"
#include "tasks/support/numbers.h"
#include "tasks/support/port.h"

namespace cameo {
namespace {

using Json = rapidjson::Value;

std::string string_of(const Json& json) { return {json.GetString(), json.GetStringLength()}; }

std::string describe(const Json& json) {
  if (json.IsArray()) return fmt::format("a list of {}", json.Size());
  if (json.IsObject()) return "an object";
  if (json.IsString()) return fmt::format("the string \"{:.40}\"", string_of(json));
  if (json.IsBool()) return json.GetBool() ? "true" : "false";
  if (json.IsInt64()) return std::to_string(json.GetInt64());
  if (json.IsUint64()) return std::to_string(json.GetUint64());
  return json.IsNull() ? "null" : fmt::format("{}", json.GetDouble());
}

// Returns the value as a T, if it is one.
template <typename T>
std::optional<T> scalar_of(const Json& json) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (json.IsString()) return string_of(json);
  } else if (json.IsBool()) {
    return json.GetBool();
  } else if constexpr (std::is_same_v<T, double>) {
    if (json.IsNumber()) return json.GetDouble();
  } else if (json.Is<T>()) {
    return json.Get<T>();
  } else if (json.IsDouble()) {
    // 3.0 is accepted as 3, in the range where a double still tells one integer from the next.
    const double number = json.GetDouble();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53 && (std::is_signed_v<T> || number >= 0)) {
      return static_cast<T>(number);
    }
  }
  return std::nullopt;
}

// Flattens nested lists, which must all be as long as the first at their depth.
class NestedLists {
 public:
  NestedLists(const Json& root, const Port& port) : port_(port) {
    for (const Json* list = &root; list->IsArray(); list = list->Begin()) {
      if (shape_.size() == kMaxRank) throw bad_input("its lists nest more than {} deep, which is the limit", kMaxRank);
      shape_.push_back(list->Size());
      if (list->Empty()) break;
    }
    collect(root);
    if (leaves_.empty()) add_axes_that_an_empty_list_hides();
  }

  Tensor tensor() const {
    const DType dtype = port_.dtype;
    if (dtype == DType::kUndefined)
      return !leaves_.empty() && leaves_[0]->IsString() ? as<std::string>() : as<double>();
    if (dtype == DType::kString) return as<std::string>();
    if (dtype == DType::kUint64) return as<uint64_t>();
    return convert_safely(is_float(dtype) ? as<double>() : as<int64_t>(), dtype);
  }

 private:
  void collect(const Json& json) {
    const size_t depth = position_.size();
    if (depth == shape_.size() ? json.IsArray() : !json.IsArray() || json.Size() != shape_[depth]) {
      throw bad_input(
          "its lists are ragged: the entry at {} is {}, but the first entries give the shape {}; pad them to one "
          "length",
          to_string(position_), describe(json), to_string(shape_));
    }
    if (depth == shape_.size()) return leaves_.push_back(&json);
    position_.push_back(0);
    for (const Json& entry : json.GetArray()) {
      collect(entry);
      ++position_.back();
    }
    position_.pop_back();
  }

  void add_axes_that_an_empty_list_hides() {
    if (!port_.shape) return;
    while (shape_.size() < port_.shape->size())
      shape_.push_back(std::max<int64_t>((*port_.shape)[shape_.size()].size, 0));
  }

  template <typename T>
  Tensor as() const {
    Tensor tensor(dtype_of<T>(), shape_);
    const std::span<T> values = tensor.values<T>();
    for (size_t i = 0; i < values.size(); ++i) {
      std::optional<T> value = scalar_of<T>(*leaves_[i]);
      if (!value) {
        throw bad_input("element {} is {}, but the model takes {}", i, describe(*leaves_[i]), name_of(port_.dtype));
      }
      values[i] = std::move(*value);
    }
    return tensor;
  }

  const Port& port_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> position_;
  std::vector<const Json*> leaves_;
};

Tensor container_of(DType dtype, std::vector<Tensor> elements) {
  Tensor container(dtype, {std::ssize(elements)});
  std::ranges::move(elements, container.values<Tensor>().begin());
  return container;
}

int64_t integer_key(std::string_view key) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(key.begin(), key.end(), value);
  if (error != std::errc() || end != key.end()) throw bad_input("the key \"{}\" is not an integer", key);
  return value;
}

Tensor read_map(const Json& json, const Port& port) {
  const Port key_port = element_of(port);
  rapidjson::Document keys(rapidjson::kArrayType);
  rapidjson::Document values(rapidjson::kArrayType);
  for (const auto& [name, value] : json.GetObject()) {
    if (value.IsArray() || value.IsObject()) throw bad_input("\"{}\" must map to a single value", string_of(name));
    keys.PushBack(
        key_port.dtype == DType::kString ? Json(name, keys.GetAllocator()) : Json(integer_key(string_of(name))),
        keys.GetAllocator());
    values.PushBack(Json(value, values.GetAllocator()), values.GetAllocator());
  }
  return container_of(DType::kMap, {NestedLists(keys, {.dtype = key_port.dtype}).tensor(),
                                    NestedLists(values, {.dtype = element_of(key_port).dtype}).tensor()});
}

Tensor read_value(const Json& json, const Port& port) {
  if (!is_container(port.dtype)) return NestedLists(json, port).tensor();
  if (port.dtype == DType::kMap && json.IsObject()) return read_map(json, port);

  std::vector<Tensor> elements;
  if (port.dtype == DType::kOptional) {
    if (!json.IsNull()) elements.push_back(read_value(json, element_of(port)));
  } else if (port.dtype == DType::kSequence && json.IsArray()) {
    for (const Json& entry : json.GetArray()) elements.push_back(read_value(entry, element_of(port)));
  } else {
    throw bad_input("it is {}, but the model takes a {}", describe(json), describe_type(port));
  }
  return container_of(port.dtype, std::move(elements));
}

Tensor read_input(const Json& json, const Port& port) {
  return within(fmt::format("input '{}'", port.name), [&] { return read_value(json, port); });
}

bool is_wrapped(const Json& json, const Port& port) {
  return json.IsObject() && json.MemberCount() == 1 && string_of(json.MemberBegin()->name) == port.name;
}

}  // namespace

Tensor parse_json_input(std::string_view text, const Port& port) {
  const rapidjson::Document json = parse_json_document(text);
  return read_input(is_wrapped(json, port) ? json.MemberBegin()->value : json, port);
}

std::vector<NamedTensor> parse_json_inputs(std::string_view text, const std::vector<Port>& ports) {
  const rapidjson::Document json = parse_json_document(text);
  const Port* sole = sole_input(ports);
  if (sole && (!json.IsObject() || (sole->dtype == DType::kMap && !is_wrapped(json, *sole)))) {
    return {{sole->name, read_input(json, *sole)}};
  }
  if (!json.IsObject()) throw unnamed_input(ports);

  const PortIndex index(ports);
  std::vector<NamedTensor> inputs;
  for (const auto& [name, value] : json.GetObject()) {
    inputs.push_back({string_of(name), read_input(value, index.named(string_of(name)))});
  }
  return inputs;
}

}  // namespace cameo

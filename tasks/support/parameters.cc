#include "cameo/parameters.h"

#include "tasks/support/errors.h"

namespace cameo {
namespace {

template <typename T>
std::optional<T> value_as(const Parameters::Value* value, std::string_view key, std::string_view expected) {
  if (!value) return std::nullopt;
  if (!std::holds_alternative<T>(*value)) reject("parameter '{}' must be {}", key, expected);
  return std::get<T>(*value);
}

}  // namespace

const Parameters::Value* Parameters::find(std::string_view key) const {
  for (const auto& [name, value] : entries_) {
    if (name == key) return &value;
  }
  return nullptr;
}

std::optional<bool> Parameters::flag(std::string_view key) const {
  return value_as<bool>(find(key), key, "true or false");
}

std::optional<uint64_t> Parameters::count(std::string_view key) const {
  const Value* value = find(key);
  if (const auto* number = std::get_if<int64_t>(value); number && *number >= 0) return *number;
  return value_as<uint64_t>(value, key, "an integer of 0 or more");
}

std::optional<double> Parameters::number(std::string_view key) const {
  const Value* value = find(key);
  if (const auto* whole = std::get_if<int64_t>(value)) return *whole;
  if (const auto* whole = std::get_if<uint64_t>(value)) return *whole;
  return value_as<double>(value, key, "a number");
}

std::optional<std::string> Parameters::text(std::string_view key) const {
  return value_as<std::string>(find(key), key, "a string");
}

}  // namespace cameo

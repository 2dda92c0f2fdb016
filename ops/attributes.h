#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "ops/sizes/dim.h"

namespace cameo {

std::string describe_number(double value);
std::string describe_address(const void* address);

// Writes an attribute as exact text, which then serves for printing, hashing and comparing alike.
template <typename T>
std::string describe(const T& value) {
  if constexpr (requires { value.attributes(); }) {
    return describe(value.attributes());
  } else if constexpr (requires { name_of(value); }) {
    return std::string(name_of(value));
  } else if constexpr (std::is_same_v<T, Dim>) {
    return value.to_string();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return std::to_string(value.size()) + ":" + value;
  } else if constexpr (std::is_floating_point_v<T>) {
    return describe_number(value);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return std::to_string(static_cast<int64_t>(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? describe(*value) : "none";
  } else if constexpr (requires { value.use_count(); }) {
    return describe_address(value.get());  // It is too large to write out, so it equals only itself.
  } else {
    std::string text;
    const auto append = [&](const auto& item) { text += (text.empty() ? "" : " ") + describe(item); };
    if constexpr (requires { value.begin(); }) {
      for (const typename T::value_type& item : value) append(item);
    } else {
      std::apply([&](const auto&... items) { (append(items), ...); }, value);
    }
    return "(" + text + ")";
  }
}

// Returns whether an attribute holds a Dim that is not a constant.
template <typename T>
bool mentions_symbols(const T& value) {
  if constexpr (requires { value.attributes(); }) {
    return mentions_symbols(value.attributes());
  } else if constexpr (std::is_same_v<T, Dim>) {
    return !value.constant();
  } else if constexpr (std::is_same_v<T, Shape>) {
    return !constant_shape(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value && mentions_symbols(*value);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::apply([](const auto&... items) { return (mentions_symbols(items) || ...); }, value);
  } else {
    return false;
  }
}

}  // namespace cameo

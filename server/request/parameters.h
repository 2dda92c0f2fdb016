#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cameo::server {

// The `parameters` of a request or a tensor, from either protocol. Keys that nobody asks for are the user's own.
class Parameters {
 public:
  using Value = std::variant<std::monostate, bool, int64_t, uint64_t, std::string>;  // the first: any other type

  void add(std::string key, Value value) { entries_.emplace_back(std::move(key), std::move(value)); }
  const Value* find(std::string_view key) const;

  // These throw for a value of another type.
  std::optional<bool> flag(std::string_view key) const;
  std::optional<uint64_t> count(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;

 private:
  std::vector<std::pair<std::string, Value>> entries_;
};

}  // namespace cameo::server

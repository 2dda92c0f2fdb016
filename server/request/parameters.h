#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cameo::server {

// Holds the `parameters` of a request or a tensor, from either protocol. Keys that the server does not know are the
// user's own, and are ignored.
class Parameters {
 public:
  // std::monostate stands for a value of any other type.
  using Value = std::variant<std::monostate, bool, int64_t, uint64_t, std::string>;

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

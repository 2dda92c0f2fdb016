#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cameo {

// Holds the named settings of a request or a tensor. A key that nothing asks for is ignored.
class Parameters {
 public:
  // std::monostate stands for a value of any other type.
  using Value = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string>;
  using Entry = std::pair<std::string, Value>;

  Parameters() = default;
  Parameters(std::initializer_list<Entry> entries) : entries_(entries) {}

  // If a key is added twice, its first value counts.
  void add(std::string key, Value value) { entries_.emplace_back(std::move(key), std::move(value)); }
  const Value* find(std::string_view key) const;
  const std::vector<Entry>& entries() const { return entries_; }

  // These throw for a value of another type.
  std::optional<bool> flag(std::string_view key) const;
  std::optional<uint64_t> count(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace cameo

#include "tasks/tables/column_names.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <unordered_set>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"
#include "tasks/tables/cells.h"

namespace cameo::tables {

std::string key_of(std::string_view name) {
  checkpoint(100 + 10 * std::ssize(name));
  std::string key;
  for (const char c : folded(name)) {
    const bool is_letter = absl::ascii_isalnum(c) || !absl::ascii_isascii(c);
    if (is_letter || (!key.empty() && key.back() != '_')) key += is_letter ? c : '_';
  }
  if (key.ends_with('_')) key.pop_back();
  return key.empty() ? std::string(trimmed(name)) : key;
}

ColumnNames::ColumnNames(Cells names) : names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) by_key_[key_of(names_[i])].push_back(i);
}

size_t ColumnNames::count_in(const Cells& row) const {
  std::unordered_set<std::string> found;
  for (const std::string& cell : row) {
    if (std::string key = key_of(cell); by_key_.contains(key)) found.insert(std::move(key));
  }
  return found.size();
}

std::vector<int> ColumnNames::find_in(const Cells& header) const {
  std::unordered_map<std::string, std::vector<int>> alike;
  for (int column = 0; column < std::ssize(header); ++column) {
    if (std::string key = key_of(header[column]); by_key_.contains(key)) alike[std::move(key)].push_back(column);
  }
  std::vector<int> columns(names_.size(), kAbsent);
  for (const auto& [key, candidates] : alike) {
    for (const size_t wanted : by_key_.at(key)) {
      checkpoint(10 * static_cast<int64_t>(candidates.size() + by_key_.at(key).size()));
      const std::string& name = names_[wanted];
      std::vector<int> exact = candidates;
      std::erase_if(exact, [&](int column) { return trimmed(header[column]) != name; });
      const std::vector<int>& best = exact.empty() ? candidates : exact;
      // A column whose exact name is wanted is not also another's.
      const auto owns_it = [&](size_t other) { return names_[other] == trimmed(header[best[0]]); };
      if (exact.empty() && std::ranges::any_of(by_key_.at(key), owns_it)) continue;
      if (best.size() > 1) {
        reject("columns {} and {} could both be '{}'; rename one", best[0] + 1, best[1] + 1, printable(name));
      }
      columns[wanted] = best[0];
    }
  }
  return columns;
}

}  // namespace cameo::tables

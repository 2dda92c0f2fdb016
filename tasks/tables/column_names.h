#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tasks/tables/rows.h"

namespace cameo::tables {

// Returns a name without its letter case and punctuation, which exporters and people change: "Sepal length (cm)" and
// "sepal_length__cm_" have the same key.
std::string key_of(std::string_view name);

// Finds the columns that have certain names. A name may be wanted more than once.
class ColumnNames {
 public:
  static constexpr int kAbsent = -1;

  explicit ColumnNames(Cells names);

  const Cells& names() const { return names_; }

  // Returns how many of the distinct names a row has.
  size_t count_in(const Cells& row) const;

  // Returns the column of each name. The exact name wins over one with the same key. Throws if that leaves several.
  std::vector<int> find_in(const Cells& header) const;

 private:
  Cells names_;
  std::unordered_map<std::string, std::vector<size_t>> by_key_;
};

}  // namespace cameo::tables

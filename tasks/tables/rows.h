#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// These functions know the syntax of tables. They stream, and hold little more than one row.
namespace cameo::tables {

inline constexpr size_t kMaxCellBytes = 1 << 20;
inline constexpr size_t kMaxRowBytes = 16 << 20;
inline constexpr size_t kMaxColumns = 1 << 16;

using Cells = std::vector<std::string>;

struct Row {
  int64_t number = 0;  // This counts from 1, as a spreadsheet does.
  Cells cells;
};

// Returns the next bytes of a file, which stay valid until the next call. It returns none at the end.
using NextBlock = std::function<std::string_view()>;

// Calls `take` with each row, until that returns false. Rows with only empty cells are left out, except for a lone "",
// which is how a table with one column spells a missing value.
void read_csv_rows(const NextBlock& next_block, char separator, const std::function<bool(Row&)>& take);

struct Record {
  Cells keys;
  Row row;                  // A null is an empty cell, and so is a list or an object.
  std::vector<int> nested;  // These are the columns of the lists and objects, in order.
};

// Reads a list of objects, or one object on each line, and calls `take` with each.
void read_json_records(const NextBlock& next_block, const std::function<void(const Record&)>& take);

// Returns whether a file that starts so holds JSON records.
bool starts_with_records(std::string_view start);

}  // namespace cameo::tables

#pragma once

#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::tables {

// Holds the values of one name for some rows. Their first axis runs over the rows.
struct Column {
  std::string name;
  Tensor values;
  std::vector<std::string> labels;  // These name the values of a row, if there are as many.
};

// Turns the cells that a TableBatch has kept into columns, and puts them before the outputs.
std::vector<Column> with_kept(const Tensor& kept, const std::vector<std::string>& names, std::vector<Column> outputs);

// Throws unless each column has this many rows.
void check_rows(const std::vector<Column>& columns, int64_t rows);

enum class RowFormat { kCsv, kTsv, kJson, kJsonLines };

// Writes rows as text, a few at a time. A row's several values become a column each in CSV, and a list or an object in
// JSON. NaN becomes an empty cell or null.
class RowWriter {
 public:
  explicit RowWriter(RowFormat format) : format_(format) {}

  // Returns the text for these rows, and the first time also what comes before them. Every call has the same columns.
  std::string write(const std::vector<Column>& columns);

  // Returns what comes after the last row.
  std::string end() const;

 private:
  const RowFormat format_;
  std::vector<int64_t> widths_;
  bool has_rows_ = false;
};

}  // namespace cameo::tables

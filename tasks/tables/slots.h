#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tasks/tables/csv_layout.h"
#include "tasks/tables/table_reader.h"

namespace cameo::tables {

// Decides which column of a table fills each *slot*. A slot is a cell that is wanted of each row: first those of the
// model's inputs, and then the kept ones.
class Slots {
 public:
  Slots(const std::vector<TableInput>& inputs, const TableOptions& options);

  // Finds the separator and the header of a CSV file that starts so.
  CsvLayout layout_of(std::string_view start) const;

  // A CSV file is bound once. Records are bound whenever their keys change, and may each leave some out.
  void bind_csv(const CsvLayout& layout);
  void bind_record(const Cells& keys, bool is_first);

  // Throws if a slot that is needed has had no column so far.
  void check_all_seen() const;

  // Returns the column of each slot, or ColumnNames::kAbsent. It is empty until the table has been bound.
  const std::vector<int>& columns() const { return columns_; }

  const std::string& name(size_t slot) const { return names_.names()[slot]; }
  bool is_seen(size_t slot) const { return is_seen_[slot]; }
  size_t required() const { return required_; }
  size_t first_kept() const { return first_kept_; }

 private:
  bool may_go_in_order() const;
  bool goes_in_order(const Cells& header) const;
  std::vector<int> in_order(const Cells& header) const;
  void name_after(const Cells& header, const std::vector<int>& columns);
  void bind(const Cells& header);

  const TableInput& first_input_;
  const TableOptions& options_;
  ColumnNames names_{Cells()};
  size_t required_ = 0;  // The slots from here to `first_kept_` are for inputs that may be left out.
  size_t first_kept_ = 0;
  std::vector<int> columns_;
  std::vector<bool> is_seen_;
  Cells headings_;
};

// Returns the number of cells without the empty ones at the end, which a separator after the last column makes.
size_t filled_width(const Cells& cells);

}  // namespace cameo::tables

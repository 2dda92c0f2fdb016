#pragma once

#include <optional>
#include <string_view>

#include "tasks/tables/column_names.h"

// These functions look at the start of a CSV file, to find its separator and where its table begins.
namespace cameo::tables {

struct CsvLayout {
  char separator = ',';
  Row top;  // This is the header, or else the first row of data. Titles and notes may stand above it.
  bool has_header = true;
};

// The header is the row that has the most of the names. Returns nothing if no row has any.
std::optional<CsvLayout> layout_by_names(std::string_view start, const ColumnNames& names);

// The separator is the one that gives the most rows one width, and the header is a row of words above the numbers.
// `has_header` is what the user says. Throws if that is needed but absent.
CsvLayout layout_by_look(std::string_view start, bool holds_text, std::optional<bool> has_header);

}  // namespace cameo::tables

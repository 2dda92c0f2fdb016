#include "tasks/tables/csv_layout.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"
#include "tasks/tables/cells.h"

namespace cameo::tables {
namespace {

// A comma comes last because it is also a decimal mark, so it must not win a tie.
constexpr char kSeparators[] = {'\t', ';', '|', ','};

// A wrong separator may make the quotes wrong, so an error only ends the sample. If it is real, it will come again.
std::vector<Row> first_rows(std::string_view start, char separator) {
  constexpr size_t kSampleRows = 100;
  std::vector<Row> rows;
  try {
    read_csv_rows([&] { return std::exchange(start, {}); }, separator,
                  [&](Row& row) {
                    rows.push_back(std::move(row));
                    return rows.size() < kSampleRows;
                  });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidInput) throw;
  }
  return rows;
}

// Returns how many rows have the commonest width above 1, or 0 if more rows than that have a single cell.
size_t agreement_of(const std::vector<Row>& rows) {
  std::map<size_t, size_t> counts;
  for (const Row& row : rows) ++counts[row.cells.size()];
  size_t most = 0;
  for (const auto& [width, count] : counts) {
    if (width > 1) most = std::max(most, count);
  }
  return rows.empty() || rows.back().cells.size() > 1 || most >= counts[1] ? most : 0;
}

std::pair<char, std::vector<Row>> likeliest_separator(std::string_view start) {
  std::pair<char, std::vector<Row>> best = {',', first_rows(start, ',')};
  size_t most = 0;
  for (const char separator : kSeparators) {
    std::vector<Row> rows = first_rows(start, separator);
    const size_t agreement = agreement_of(rows);
    if (agreement <= most) continue;
    most = agreement;
    best = {separator, std::move(rows)};
  }
  return best;
}

// pandas calls the columns of an array 0, 1, 2 and so on.
bool counts_from_zero(std::span<const std::string> cells) {
  int64_t next = 0;
  return cells.size() > 1 &&
         std::ranges::all_of(cells, [&](const std::string& cell) { return parse_count(cell) == next++; });
}

// Signs alone, such as the ? that some tables have for a missing value, name no column.
bool is_word(const std::string& cell) {
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); };
  return std::ranges::any_of(cell, is_letter) && !is_missing(cell) && !is_number(cell);
}

int64_t filled_in(const Row& row) { return std::ranges::count_if(row.cells, std::not_fn(is_missing)); }

bool has_number(const Row& row) { return std::ranges::any_of(row.cells, is_number); }

// A note above the table may have a number too, as "Rows,150" does.
bool starts_the_numbers(const Row& row) {
  return has_number(row) && !(is_word(row.cells.front()) && filled_in(row) == 2);
}

int64_t fitness_as_header(const Row& row) {
  return has_number(row) || std::ranges::none_of(row.cells, is_word) ? 0 : filled_in(row);
}

}  // namespace

std::optional<CsvLayout> layout_by_names(std::string_view start, const ColumnNames& names) {
  std::optional<CsvLayout> best;
  size_t most = 0;
  // With a single column, no separator shows, and the comma is the usual one.
  for (const char separator : {',', '\t', ';', '|'}) {
    for (Row& row : first_rows(start, separator)) {
      // A title may be the name of a column, but it stands alone in its row.
      const size_t found = names.count_in(row.cells), score = 2 * found + (filled_in(row) > 1 ? 1 : 0);
      if (found == 0 || score <= most) continue;
      most = score;
      best = {separator, std::move(row)};
    }
  }
  return best;
}

CsvLayout layout_by_look(std::string_view start, bool holds_text, std::optional<bool> has_header) {
  const auto [separator, rows] = likeliest_separator(start);
  if (rows.empty()) return {separator, {}, false};
  if (has_header) return {separator, rows.front(), *has_header};
  if (holds_text) {
    reject("its first row may be a header or data; name the model's columns with --columns, or say --header yes or no");
  }
  const auto numbers = std::ranges::find_if(rows, starts_the_numbers);
  const auto header = std::ranges::max_element(rows.begin(), numbers, {}, fitness_as_header);
  if (header != numbers && fitness_as_header(*header) > 0) return {separator, *header, true};

  const Row& top = rows.front();
  if (is_word(top.cells.front()) && has_number(top)) {
    reject("row {} has words and numbers; if it is the header, say --header yes", top.number);
  }
  if (counts_from_zero(top.cells)) {
    reject("row {} counts from 0, so it may be a header or data; say --header yes or --header no", top.number);
  }
  const bool follows_index = top.cells.front().empty() && counts_from_zero(std::span(top.cells).subspan(1));
  return {separator, top, follows_index};
}

}  // namespace cameo::tables

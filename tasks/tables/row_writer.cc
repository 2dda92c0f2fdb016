#include "tasks/tables/row_writer.h"

#include <csv.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>

#include "tasks/support/errors.h"
#include "tasks/support/numbers.h"
#include "tasks/support/text.h"
#include "tasks/tables/cells.h"

namespace cameo::tables {
namespace {

// A spreadsheet runs a cell that starts with one of four signs as a formula, and an apostrophe stops that. One that
// expects another separator ignores the quotes around a cell, and so may also start a cell inside it.
std::string defused(std::string_view text) {
  if (text.find_first_of("=+-@") == std::string_view::npos || is_numeral(text)) return std::string(text);
  std::string safe;
  bool may_start_cell = true;
  for (const char c : text) {
    if (may_start_cell && std::string_view("=+-@").find(c) != std::string_view::npos) safe += '\'';
    safe += c;
    const bool is_skipped = c == ' ' || c == '"';
    may_start_cell = (may_start_cell && is_skipped) || c == ';' || c == '\t' || c == '\r' || c == '\n';
  }
  return safe;
}

std::string csv_text(std::string_view text) {
  std::string cell = defused(as_utf8(text));
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos && trimmed(cell) == cell) return cell;
  std::string in_quotes(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
  csv_write(in_quotes.data(), in_quotes.size(), cell.data(), cell.size());
  return in_quotes;
}

std::string json_text(std::string_view text) {
  const std::string valid = as_utf8(text);
  rapidjson::StringBuffer buffer;
  rapidjson::Writer(buffer).String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
  return {buffer.GetString(), buffer.GetSize()};
}

// Spells the values of one column.
class Field {
 public:
  Field(const Column& column, bool is_json)
      : column_(column), width_(element_count(std::span(column.values.shape()).subspan(1))), is_json_(is_json) {
    if (column.values.dtype() != DType::kString) numbers_.emplace(column.values);
  }

  int64_t width() const { return width_; }

  std::string heading(int64_t i) const {
    if (is_single()) return csv_text(column_.name);
    return csv_text(fmt::format("{}.{}", column_.name, has_labels() ? column_.labels[i] : std::to_string(i)));
  }

  std::string value(int64_t index) const {
    if (!numbers_) return (is_json_ ? json_text : csv_text)(column_.values.values<std::string>()[index]);
    const long double number = (*numbers_)[index];
    if (std::isnan(number)) return is_json_ ? "null" : "";
    // pandas reads only "inf" and "-inf" from CSV. But a spreadsheet takes the second for a formula, and JSON has
    // neither.
    if (std::isinf(number)) return number < 0 ? "-1e999" : is_json_ ? "1e999" : "inf";
    return numbers_->text(index);
  }

  std::string member(int64_t row) const {
    std::string text = json_text(column_.name) + ':';
    if (is_single()) return text + value(row);
    text += has_labels() ? '{' : '[';
    for (int64_t i = 0; i < width_; ++i) {
      if (i > 0) text += ',';
      if (has_labels()) text += json_text(column_.labels[i]) + ':';
      text += value(row * width_ + i);
    }
    return text + (has_labels() ? '}' : ']');
  }

 private:
  bool has_labels() const { return width_ > 0 && std::ssize(column_.labels) == width_; }
  bool is_single() const { return width_ == 1 && !has_labels(); }

  const Column& column_;
  const int64_t width_;
  const bool is_json_;
  std::optional<Numbers> numbers_;
};

template <typename Spell>
void add_line(const std::vector<Field>& fields, char separator, std::string& text, const Spell& spell) {
  const size_t start = text.size();
  for (const Field& field : fields) {
    for (int64_t i = 0; i < field.width(); ++i) (text += spell(field, i)) += separator;
  }
  if (text.size() > start) text.pop_back();
  // Readers skip an empty line, and would lose the row.
  text += text.size() == start ? "\"\"\n" : "\n";
}

}  // namespace

std::vector<Column> with_kept(const Tensor& kept, const std::vector<std::string>& names, std::vector<Column> outputs) {
  std::set<std::string_view> taken;
  for (const Column& output : outputs) taken.insert(output.name);
  std::vector<Column> columns;
  for (size_t i = 0; i < names.size(); ++i) {
    Tensor cells(DType::kString, {kept.shape()[0]});
    for (size_t row = 0; std::string & cell : cells.values<std::string>()) {
      cell = kept.values<std::string>()[row++ * names.size() + i];
    }
    columns.push_back({taken.contains(names[i]) ? "input." + names[i] : names[i], cells});
  }
  std::ranges::move(outputs, std::back_inserter(columns));
  return columns;
}

void check_rows(const std::vector<Column>& columns, int64_t rows) {
  for (const auto& [name, values, labels] : columns) {
    if (!is_container(values.dtype()) && values.rank() > 0 && values.shape()[0] == rows) continue;
    reject("output '{}' is {} {}, which is not an entry for each of {} rows", name, name_of(values.dtype()),
           to_string(values.shape()), rows);
  }
}

std::string RowWriter::write(const std::vector<Column>& columns) {
  const int64_t rows = columns.empty() || columns[0].values.rank() == 0 ? 1 : columns[0].values.shape()[0];
  check_rows(columns, rows);
  const bool is_json = format_ == RowFormat::kJson || format_ == RowFormat::kJsonLines;
  const char separator = format_ == RowFormat::kTsv ? '\t' : ',';
  std::vector<Field> fields;
  std::vector<int64_t> widths;
  fields.reserve(columns.size());
  widths.reserve(columns.size());
  for (const Column& column : columns) widths.push_back(fields.emplace_back(column, is_json).width());

  std::string text;
  if (!is_json && widths_.empty()) add_line(fields, separator, text, std::mem_fn(&Field::heading));
  if (!is_json && !widths_.empty() && widths != widths_)
    reject("the rows differ in their number of values; save them as .jsonl");
  widths_ = std::move(widths);
  for (int64_t row = 0; row < rows; ++row) {
    checkpoint(100 * std::reduce(widths_.begin(), widths_.end()));
    if (!is_json) {
      add_line(fields, separator, text,
               [&](const Field& field, int64_t i) { return field.value(row * field.width() + i); });
      continue;
    }
    if (format_ == RowFormat::kJson) text += std::exchange(has_rows_, true) ? ",\n" : "[";
    text += '{';
    for (const Field& field : fields) text += (&field == fields.data() ? "" : ",") + field.member(row);
    text += format_ == RowFormat::kJson ? "}" : "}\n";
  }
  return text;
}

std::string RowWriter::end() const { return format_ != RowFormat::kJson ? "" : has_rows_ ? "]\n" : "[]\n"; }

}  // namespace cameo::tables

#include "clients/cli/outputs/row_output.h"

#include <unistd.h>

#include <algorithm>

#include "clients/cli/outputs/outputs.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "tasks/support/rows.h"

namespace cameo::cli {
namespace {

using tables::Column;
using tables::RowFormat;

// Cells come from users' files, so a terminal gets their control characters as escapes.
void print(std::string_view text) { isatty(STDOUT_FILENO) ? print_now(text) : fmt::print("{}", text); }

void print_aligned(const std::vector<Column>& columns) {
  std::vector<std::string> headings(columns.size());
  std::ranges::transform(columns, headings.begin(), &Column::name);
  Table table(headings);
  for (int64_t row = 0; row < columns.front().values.shape()[0]; ++row) {
    std::vector<std::string> cells;
    for (const auto& [name, values, labels] : columns) {
      const Tensor value = row_of(values, row);
      const bool is_one_text = value.dtype() == DType::kString && value.size() == 1;
      cells.push_back(is_one_text ? value.values<std::string>()[0] : first_elements(value, {.labels = labels}));
    }
    table.add(std::move(cells));
  }
  table.print();
}

void save_arrays(const std::vector<Column>& columns, const std::string& path) {
  std::vector<Port> ports;
  std::vector<Tensor> values;
  const bool holds_one = extension_of(path) == ".npy";
  for (const Column& column : columns) {
    // The rows are in order, so an array can do without the texts that name them.
    if (holds_one && column.values.dtype() == DType::kString && &column == columns.data() && columns.size() > 1)
      continue;
    ports.push_back({.name = column.name, .dtype = column.values.dtype()});
    if (!holds_one) ports.back().labels = column.labels;
    values.push_back(column.values);
  }
  deliver_outputs({.outputs = ports}, values, {.path = path});
}

}  // namespace

std::optional<RowFormat> row_format_of(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".csv") return RowFormat::kCsv;
  if (extension == ".tsv") return RowFormat::kTsv;
  if (extension == ".json") return RowFormat::kJson;
  return extension == ".jsonl" ? std::optional(RowFormat::kJsonLines) : std::nullopt;
}

RowOutput::RowOutput(const OutputOptions& options, Screen screen) : options_(options) {
  if (const std::optional<RowFormat> format = row_format_of(options.path)) {
    within(options.path, [&] { file_.emplace(options.path); });
    saved_.emplace(*format);
  }
  if (options.json) {
    printed_.emplace(RowFormat::kJson);
  } else if (options.path.empty() && screen == Screen::kCsv) {
    printed_.emplace(RowFormat::kCsv);
  }
  waits_ = options.path.empty() ? !printed_ : !saved_;
}

void RowOutput::write(const std::vector<Column>& columns) {
  if (saved_) within(options_.path, [&] { file_->write(saved_->write(columns)); });
  if (printed_) print(printed_->write(columns));
  if (waits_) waiting_.push_back(columns);
}

std::vector<Column> RowOutput::whole() const {
  std::vector<Column> columns = waiting_.front();
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<Tensor> parts(waiting_.size());
    std::ranges::transform(waiting_, parts.begin(), [&](const auto& group) { return group.at(i).values; });
    columns[i].values = naming("output", columns[i].name, [&] { return stacked(parts); });
  }
  return columns;
}

void RowOutput::finish() {
  if (printed_) print(printed_->end());
  if (waits_) options_.path.empty() ? print_aligned(whole()) : save_arrays(whole(), options_.path);
  if (!saved_) return;
  within(options_.path, [&] {
    file_->write(saved_->end());
    file_->commit();
  });
}

}  // namespace cameo::cli

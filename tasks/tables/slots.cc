#include "tasks/tables/slots.h"

#include <re2/re2.h>

#include <algorithm>
#include <numeric>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tables {
namespace {

constexpr int kAbsent = ColumnNames::kAbsent;

std::string listed(const Cells& names) { return fmt::format("{:.300}", printable(join(names))); }

// pandas and R write their index first, with no name. pandas names it when it reads that file again.
bool is_index(const std::string& heading) {
  static const RE2 kName(R"(|index|unnamed_\d+(_\d+)?)");
  return RE2::FullMatch(key_of(heading), kName);
}

}  // namespace

size_t filled_width(const Cells& cells) {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), [](auto& cell) { return !trimmed(cell).empty(); });
}

Slots::Slots(const std::vector<TableInput>& inputs, const TableOptions& options)
    : first_input_(inputs.front()), options_(options) {
  Cells names;
  for (const TableInput& input : inputs) {
    const bool is_matrix = input.width > 1;
    for (int64_t i = 0; i < input.width; ++i) {
      names.push_back(is_matrix ? fmt::format("{}.{}", input.port.name, i) : input.port.name);
    }
    if (!input.port.has_default) required_ = names.size();
  }
  const Cells& chosen = options.columns;
  if (!chosen.empty() && (chosen.size() < required_ || chosen.size() > names.size())) {
    reject("--columns names {} columns, but the model takes {}", chosen.size(), required_);
  }
  std::ranges::copy(chosen, names.begin());
  required_ = std::max(required_, chosen.size());
  first_kept_ = names.size();
  std::ranges::copy(options.keep, std::back_inserter(names));
  names_ = ColumnNames(std::move(names));
  is_seen_.resize(names_.names().size());
}

// A model with one matrix takes the columns as they come, unless the user or the table names them.
bool Slots::may_go_in_order() const { return options_.columns.empty() && first_input_.width == required_; }

bool Slots::goes_in_order(const Cells& header) const {
  return may_go_in_order() && names_.find_in(header).front() == kAbsent;
}

CsvLayout Slots::layout_of(std::string_view start) const {
  if (options_.has_header != false) {
    // A name such as "1" may as well be a value in a table that has no header.
    std::optional<CsvLayout> layout = layout_by_names(start, names_);
    const auto is_value = [](const std::string& cell) { return is_number(cell) || is_missing(cell); };
    if (layout && !(may_go_in_order() && std::ranges::all_of(layout->top.cells, is_value))) return std::move(*layout);
  }
  if (may_go_in_order()) return layout_by_look(start, first_input_.port.dtype == DType::kString, options_.has_header);
  return layout_by_look(start, false, options_.has_header.value_or(true));
}

// Returns the columns that are left without the index and, if there are too many, without the kept ones.
std::vector<int> Slots::in_order(const Cells& header) const {
  std::vector<int> columns(filled_width(header));
  std::iota(columns.begin(), columns.end(), 0);
  while (columns.size() > required_ && is_index(header[columns.front()])) columns.erase(columns.begin());
  if (columns.size() > required_) {
    std::vector<bool> is_kept(header.size());
    for (const int column : ColumnNames(options_.keep).find_in(header)) {
      if (column != kAbsent) is_kept[column] = true;
    }
    std::erase_if(columns, [&](int column) { return is_kept[column]; });
  }
  if (columns.size() == required_ && !trimmed(header[columns.front()]).empty()) return columns;
  reject(
      "the model takes {} columns in order, but the table has these: {}; choose them with --columns, or set others "
      "aside with --keep",
      required_, listed(header));
}

void Slots::name_after(const Cells& header, const std::vector<int>& columns) {
  Cells names = names_.names();
  std::ranges::transform(columns, names.begin(), [&](int column) { return std::string(trimmed(header[column])); });
  names_ = ColumnNames(std::move(names));
}

void Slots::bind(const Cells& header) {
  columns_ = names_.find_in(header);
  for (size_t slot = 0; slot < columns_.size(); ++slot) is_seen_[slot] = is_seen_[slot] || columns_[slot] != kAbsent;
}

void Slots::bind_csv(const CsvLayout& layout) {
  headings_ = layout.top.cells;
  if (layout.has_header && !goes_in_order(headings_)) {
    bind(headings_);
    return check_all_seen();
  }
  std::vector<int> order(required_);
  std::iota(order.begin(), order.end(), 0);
  if (layout.has_header) {
    order = in_order(headings_);
  } else if (headings_.size() < required_ || filled_width(headings_) > required_) {
    reject("it has {} cells, but the model takes {} columns", headings_.size(), required_);
  } else {
    for (const int column : order) headings_[column] = std::to_string(column + 1);
  }
  bind(headings_);
  std::ranges::copy(order, columns_.begin());
  std::fill_n(is_seen_.begin(), required_, true);
  name_after(headings_, order);
  check_all_seen();
}

void Slots::bind_record(const Cells& keys, bool is_first) {
  if (is_first) headings_ = keys;
  if (is_first && goes_in_order(keys)) name_after(keys, in_order(keys));
  bind(keys);
}

void Slots::check_all_seen() const {
  Cells absent;
  for (size_t slot = 0; slot < is_seen_.size(); ++slot) {
    if (!is_seen_[slot] && (slot < required_ || slot >= first_kept_)) absent.push_back(names_.names()[slot]);
  }
  if (absent.empty()) return;
  std::ranges::for_each(headings_, check_encoding);
  reject("the table has no column named {}; its columns are {}", listed(absent), listed(headings_));
}

}  // namespace cameo::tables

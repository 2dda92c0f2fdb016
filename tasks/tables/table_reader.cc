#include "tasks/tables/table_reader.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cameo/categories.h"
#include "tasks/support/errors.h"
#include "tasks/support/port.h"
#include "tasks/support/text.h"
#include "tasks/tables/csv_layout.h"

namespace cameo::tables {
namespace {

// A model may widen each row to a hundred thousand features, so batches stay small.
constexpr size_t kRowsAtATime = 256;
constexpr size_t kBytesAtATime = 4 << 20;

constexpr size_t kMaxKept = 1024;
constexpr int kAbsent = ColumnNames::kAbsent;

Cells list_in(const Parameters& parameters, std::string_view key, size_t most) {
  const std::string text = parameters.text(key).value_or("");
  Cells names;
  for (const std::string_view name : split(text, ',')) names.emplace_back(trimmed(name));
  if (names.size() > most) reject("parameter '{}' may name {} columns", key, most);
  return names;
}

std::string listed(const Cells& names) { return fmt::format("{:.300}", printable(join(names))); }

// Returns the number of cells without the empty ones at the end, which a separator after the last column makes.
size_t filled_width(const Cells& cells) {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), [](auto& cell) { return !trimmed(cell).empty(); });
}

// pandas and R write their index first, with no name. pandas names it when it reads that file again.
bool is_index(const std::string& heading) {
  static const RE2 kName(R"(|index|unnamed_\d+(_\d+)?)");
  return RE2::FullMatch(key_of(heading), kName);
}

bool is_total(const Cells& cells) {
  const auto first = std::ranges::find_if(cells, [](const std::string& cell) { return !cell.empty(); });
  if (first == cells.end() || !std::isalpha(static_cast<unsigned char>(first->front()))) return false;
  const std::string key = key_of(*first);
  return key == "total" || key == "totals" || key == "grand_total" || key == "sum";
}

// A cast wraps or overflows silently. This returns the position of the first value to which that happened, if any.
template <typename Wide>
std::optional<int64_t> first_lost(const Tensor& wide, const Tensor& narrow) {
  if (wide.dtype() == narrow.dtype()) return std::nullopt;
  const Tensor back = narrow.cast(wide.dtype());
  const auto survives = [&](Wide before, Wide after) {
    if constexpr (std::is_integral_v<Wide>) return before == after && (before >= 0 || is_signed(narrow.dtype()));
    return std::isfinite(after) || !std::isfinite(before);
  };
  const std::span<const Wide> values = wide.values<Wide>();
  const auto lost = std::ranges::mismatch(values, back.values<Wide>(), survives).in1;
  return lost == values.end() ? std::nullopt : std::optional(lost - values.begin());
}

}  // namespace

TableOptions::TableOptions(const Parameters& parameters)
    : columns(list_in(parameters, "columns", kMaxColumns)),
      keep(list_in(parameters, "keep", kMaxKept)),
      has_header(parameters.flag("header")) {
  const std::optional<std::string> mark = parameters.text("decimal");
  if (mark && mark != "point" && mark != "comma") reject("parameter 'decimal' must be 'point' or 'comma'");
  if (mark) decimal_mark = mark == "point" ? '.' : ',';
}

std::string TableBatch::place(size_t first, size_t last) const {
  if (first == last) return fmt::format("{} {}", noun, numbers[first]);
  return fmt::format("{}s {} to {}", noun, numbers[first], numbers[last]);
}

// Takes one table through the reader. A *slot* is a cell that is wanted of each row: first those of the model's inputs,
// and then the kept ones.
class TableReader::Reading {
 public:
  Reading(const TableReader& reader, const TableOptions& options, const std::function<void(TableBatch&)>& take)
      : reader_(reader), options_(options), take_(take), numbers_(options.decimal_mark) {
    Cells names;
    for (const Input& input : reader.inputs_) {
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
    slots_ = ColumnNames(std::move(names));
    is_seen_.resize(slots_.names().size());
  }

  void read_csv(std::string_view start, const NextBlock& next_block) {
    const CsvLayout layout = layout_of(start);
    const Cells& top = layout.top.cells;
    const size_t least = layout.has_header ? filled_width(top) : std::min(top.size(), required_);
    prefers_point_ = layout.separator == ',';
    int64_t total_rows = 0, row_of_total = 0;
    read_csv_rows(next_block, layout.separator, [&](Row& row) {
      if (row.number == layout.top.number) within(fmt::format("row {}", row.number), [&] { bind(layout); });
      if (row.number < layout.top.number + (layout.has_header ? 1 : 0) || columns_.empty()) return true;
      const size_t filled = filled_width(row.cells);
      if (filled == 0 && least > 1) return true;
      if (row.cells.size() < least || filled > (layout.has_header ? top.size() : required_)) {
        flush();  // A fault in an earlier row is reported first.
        reject("row {} has {} cells, but row {} has {}", row.number, row.cells.size(), layout.top.number, least);
      }
      row_of_total = is_total(row.cells) && ++total_rows == 1 ? row.number : 0;
      add(row);
      return true;
    });
    if (row_of_total > 0)
      reject("row {} looks like a row of totals, which is no case to score; delete it", row_of_total);
    finish();
  }

  void read_records(const NextBlock& next_block) {
    noun_ = "record";
    if (!numbers_.knows_mark()) numbers_ = NumberReader('.');
    Cells bound_keys;
    read_json_records(next_block, [&](const Cells& keys, Row& row) {
      if (row.number == 1 || keys != bound_keys) {
        within(fmt::format("record {}", row.number), [&] {
          if (row.number == 1 && goes_in_order(keys)) name_slots_after(keys, in_order(keys));
          bind(keys);
        });
        bound_keys = keys;
        if (row.number == 1) headings_ = keys;
      }
      add(row);
    });
    finish();
  }

 private:
  // A model with one matrix takes the columns as they come, unless the user or the table names them.
  bool may_go_in_order() const { return options_.columns.empty() && reader_.inputs_.front().width == required_; }

  bool goes_in_order(const Cells& header) const {
    return may_go_in_order() && slots_.find_in(header).front() == kAbsent;
  }

  CsvLayout layout_of(std::string_view start) const {
    if (options_.has_header != false) {
      // A name such as "1" may as well be a value in a table that has no header.
      std::optional<CsvLayout> layout = layout_by_names(start, slots_);
      const auto is_value = [](const std::string& cell) { return is_number(cell) || is_missing(cell); };
      if (layout && !(may_go_in_order() && std::ranges::all_of(layout->top.cells, is_value))) return std::move(*layout);
    }
    if (may_go_in_order())
      return layout_by_look(start, reader_.inputs_.front().port.dtype == DType::kString, options_.has_header);
    return layout_by_look(start, false, options_.has_header.value_or(true));
  }

  // Returns the columns that are left without the index and, if there are too many, without the kept ones.
  std::vector<int> in_order(const Cells& header) const {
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

  void name_slots_after(const Cells& header, const std::vector<int>& columns) {
    Cells names = slots_.names();
    std::ranges::transform(columns, names.begin(), [&](int column) { return std::string(trimmed(header[column])); });
    slots_ = ColumnNames(std::move(names));
  }

  void bind(const Cells& header) {
    columns_ = slots_.find_in(header);
    for (size_t slot = 0; slot < columns_.size(); ++slot) is_seen_[slot] = is_seen_[slot] || columns_[slot] != kAbsent;
  }

  void bind(const CsvLayout& layout) {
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
    name_slots_after(headings_, order);
    check_all_seen();
  }

  void check_all_seen() const {
    Cells absent;
    for (size_t slot = 0; slot < is_seen_.size(); ++slot) {
      if (!is_seen_[slot] && (slot < required_ || slot >= first_kept_)) absent.push_back(slots_.names()[slot]);
    }
    if (absent.empty()) return;
    std::ranges::for_each(headings_, check_encoding);
    reject("the table has no column named {}; its columns are {}", listed(absent), listed(headings_));
  }

  void add(const Row& row) {
    checkpoint(50 * std::ssize(columns_));
    for (const int column : columns_) {
      const bool is_given = column != kAbsent && column < std::ssize(row.cells);
      bytes_ += sizeof(std::string) + cells_.emplace_back(is_given ? row.cells[column] : "").size();
    }
    rows_.push_back(row.number);
    if (rows_.size() == reader_.rows_at_a_time_ || bytes_ >= kBytesAtATime) flush();
  }

  void finish() {
    if (rows_.empty() && !has_flushed_) reject("the table has no rows");
    flush();
  }

  void flush() {
    if (rows_.empty()) return;
    if (!std::exchange(has_flushed_, true)) check_all_seen();
    learn_decimal_mark();
    TableBatch batch{.noun = noun_};
    for (size_t first = 0; const Input& input : reader_.inputs_) {
      if (is_seen_[first]) batch.inputs.push_back({input.port.name, tensor_for(input, first)});
      first += input.width;
    }
    batch.kept = read_cells<std::string>(first_kept_, std::ssize(options_.keep), [](const std::string& cell) {
      check_encoding(cell);
      return cell;
    });
    batch.numbers = std::exchange(rows_, {});
    cells_.clear();
    bytes_ = 0;
    take_(batch);
  }

  void learn_decimal_mark() {
    const auto for_each_number = [&](void (NumberReader::*look_at)(std::string_view)) {
      for (size_t row = 0; row < rows_.size() && !numbers_.knows_mark(); ++row) {
        for (size_t slot = 0; const Input& input : reader_.inputs_) {
          for (int64_t i = 0; i < input.width && !input.texts; ++i) (numbers_.*look_at)(cell(row, slot + i));
          slot += input.width;
        }
      }
    };
    for_each_number(&NumberReader::learn_from);
    if (prefers_point_) for_each_number(&NumberReader::prefer_point_in);
  }

  const std::string& cell(size_t row, size_t slot) const { return cells_[row * columns_.size() + slot]; }

  std::string place(size_t row, size_t slot) const {
    return fmt::format("{} {}, column '{}'", noun_, rows_[row], printable(slots_.names()[slot]));
  }

  template <typename T, typename Read>
  Tensor read_cells(size_t first, int64_t width, const Read& read) const {
    Tensor tensor(dtype_of<T>(), {std::ssize(rows_), width});
    for (int64_t i = 0; T & value : tensor.values<T>()) {
      const size_t row = i / width, slot = first + i % width;
      try {
        value = read(cell(row, slot));
      } catch (const Error& error) {
        throw error.within(place(row, slot));
      }
      ++i;
    }
    return tensor;
  }

  template <typename Wide>
  Tensor read_numbers(const Input& input, size_t first, Wide (NumberReader::*read)(std::string_view) const) const {
    const Tensor wide =
        read_cells<Wide>(first, input.width, [&](const std::string& text) { return (numbers_.*read)(text); });
    Tensor narrow = wide.cast(input.port.dtype);
    if (const std::optional<int64_t> lost = first_lost<Wide>(wide, narrow)) {
      const size_t row = *lost / input.width, slot = first + *lost % input.width;
      reject("{}: {} cannot hold {}", place(row, slot), name_of(narrow.dtype()), printable(cell(row, slot)));
    }
    return narrow;
  }

  Tensor tensor_for(const Input& input, size_t first) const {
    const auto read_text = [&](const std::string& text) { return input.texts->read(text); };
    const Tensor tensor = input.texts                  ? read_cells<std::string>(first, input.width, read_text)
                          : is_float(input.port.dtype) ? read_numbers(input, first, &NumberReader::real)
                                                       : read_numbers(input, first, &NumberReader::whole);
    return input.port.shape->size() == 1 ? tensor.reshaped({tensor.size()}) : tensor;
  }

  const TableReader& reader_;
  const TableOptions& options_;
  const std::function<void(TableBatch&)>& take_;
  NumberReader numbers_;
  bool prefers_point_ = false;
  std::string_view noun_ = "row";

  ColumnNames slots_{Cells()};
  size_t required_ = 0;  // The slots from here to `first_kept_` are for inputs that may be left out.
  size_t first_kept_ = 0;
  std::vector<int> columns_;  // This is the column of each slot.
  std::vector<bool> is_seen_;
  Cells headings_;

  // These hold the rows that wait for the next batch.
  std::vector<int64_t> rows_;
  Cells cells_;
  size_t bytes_ = 0;
  bool has_flushed_ = false;
};

std::optional<std::string> TableReader::obstacle_in(const std::vector<Port>& inputs) {
  int64_t columns = 0;
  for (const Port& input : inputs) {
    if (input.has_default) continue;
    const size_t rank = input.shape ? input.shape->size() : 0;
    const int64_t width = rank == 2 ? input.shape->back().size : 1;
    if (is_container(input.dtype) || rank < 1 || rank > 2 || input.shape->front().size > 1 || width < 1) {
      return fmt::format("input '{}' is {} {}, and a table fills [rows], or [rows, N] with a fixed N", input.name,
                         describe_type(input), describe_shape(input));
    }
    columns += std::min<int64_t>(width, kMaxColumns + 1);
  }
  if (columns > 0 && columns <= kMaxColumns) return std::nullopt;
  return fmt::format("a table has from 1 to {} columns", kMaxColumns);
}

TableReader::TableReader(const std::vector<Port>& inputs, const std::string& model_path)
    : rows_at_a_time_(kRowsAtATime), is_for_a_graph_(!model_path.empty()) {
  if (const std::optional<std::string> obstacle = obstacle_in(inputs)) reject("it takes no table: {}", *obstacle);
  std::map<std::string, std::shared_ptr<const TextReader>> encoded;
  if (is_for_a_graph_ && std::ranges::count(inputs, DType::kString, &Port::dtype) > 0) {
    for (Categories& categories : read_categories(model_path)) {
      const auto texts = std::make_shared<const TextReader>(std::move(categories.texts));
      for (const std::string& input : categories.inputs) encoded[input] = texts;
    }
  }
  for (const Port& port : inputs) {
    // A task may have optional texts. What a graph lets one leave out are weights.
    if (port.has_default && is_for_a_graph_) continue;
    Input& input = inputs_.emplace_back(Input{port, port.shape->size() == 2 ? port.shape->back().size : 1});
    if (port.dtype == DType::kString)
      input.texts = encoded[port.name] ? encoded[port.name] : std::make_shared<const TextReader>();
    if (port.shape->front().size == 1) rows_at_a_time_ = 1;
  }
  std::ranges::stable_sort(inputs_, {}, [](const Input& input) { return input.port.has_default; });
}

void TableReader::read(const NextBlock& next_block, const TableOptions& options,
                       const std::function<void(TableBatch&)>& take) const {
  std::string_view first = next_block();
  if (first.starts_with("\xef\xbb\xbf")) first.remove_prefix(3);
  if (first.starts_with("PK\3\4") || first.starts_with("\xff\xfe") || first.starts_with("\xfe\xff")) {
    reject("it is {}; save it as \"CSV UTF-8\"", first.starts_with("PK") ? "a workbook or an archive" : "UTF-16");
  }
  const std::string_view start = first.substr(0, kBlockBytes);
  const NextBlock from_the_start = [&] { return first.empty() ? next_block() : std::exchange(first, {}); };
  Reading reading(*this, options, take);
  starts_with_records(start) ? reading.read_records(from_the_start) : reading.read_csv(start, from_the_start);
}

}  // namespace cameo::tables

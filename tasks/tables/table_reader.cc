#include "tasks/tables/table_reader.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cameo/categories.h"
#include "tasks/support/errors.h"
#include "tasks/support/port.h"
#include "tasks/support/text.h"
#include "tasks/tables/batch_builder.h"
#include "tasks/tables/table_text.h"

namespace cameo::tables {
namespace {

using Take = std::function<void(TableBatch&)>;

constexpr size_t kMaxKept = 1024;

Cells list_in(const Parameters& parameters, std::string_view key, size_t most) {
  const std::string text = parameters.text(key).value_or("");
  Cells names;
  for (const std::string_view name : split(text, ',')) names.emplace_back(trimmed(name));
  if (names.size() > most) reject("parameter '{}' may name {} columns", key, most);
  return names;
}

bool looks_like_totals(const Cells& cells) {
  const auto first = std::ranges::find_if(cells, [](const std::string& cell) { return !cell.empty(); });
  if (first == cells.end() || !std::isalpha(static_cast<unsigned char>(first->front()))) return false;
  const std::string key = key_of(*first);
  return (key == "total" || key == "totals" || key == "grand_total" || key == "sum") &&
         std::ranges::any_of(cells, is_number);
}

// Passes rows on, but holds back the first that looks like totals until it is clear whether that is the last.
class TotalsFilter {
 public:
  explicit TotalsFilter(BatchBuilder& batches) : batches_(batches) {}

  void add(const Row& row) {
    if (held_) batches_.add(*std::exchange(held_, std::nullopt));
    const bool is_first = !has_seen_one_ && looks_like_totals(row.cells);
    has_seen_one_ = has_seen_one_ || is_first;
    // Totals need something to add up.
    is_first&& batches_.count() > 1 ? void(held_ = row) : batches_.add(row);
  }

  void finish() {
    batches_.flush();
    if (!held_ || batches_.is_summed_up_by(*held_)) return;
    reject("row {} looks like a row of totals, but does not add up; delete it or, if it is a case to score, move it up",
           held_->number);
  }

 private:
  BatchBuilder& batches_;
  std::optional<Row> held_;
  bool has_seen_one_ = false;
};

// This and the next function return the number of rows.
int64_t read_csv(TableText& text, const std::vector<TableInput>& inputs, const TableOptions& options,
                 const Take& take) {
  Slots slots(inputs, options);
  CsvLayout layout = slots.layout_of(text.start());
  const Cells& top = layout.top.cells;
  // A single column shows no separator, so a comma in it may be the decimal mark.
  if (top.size() == 1 && layout.separator == options.decimal_mark) layout.separator = ';';
  const size_t least = layout.has_header ? filled_width(top) : std::min(top.size(), slots.required());
  const size_t most = layout.has_header ? top.size() : slots.required();

  BatchBuilder batches(inputs, slots, NumberReader(options.decimal_mark, layout.separator == ','), "row", take);
  TotalsFilter cases(batches);
  const auto take_row = [&](Row& row) {
    if (row.number == layout.top.number) within(fmt::format("row {}", row.number), [&] { slots.bind_csv(layout); });
    if (row.number < layout.top.number + (layout.has_header ? 1 : 0) || slots.columns().empty()) return true;
    const size_t filled = filled_width(row.cells);
    if (filled == 0 && least > 1) return true;
    if (row.cells.size() < least || filled > most) {
      batches.flush();  // A fault in an earlier row is reported first.
      reject("row {} has {} cells, but row {} has {}", row.number, row.cells.size(), layout.top.number, least);
    }
    cases.add(row);
    return true;
  };
  read_csv_rows([&] { return text.next(); }, layout.separator, take_row);
  cases.finish();
  return batches.count();
}

int64_t read_records(TableText& text, const std::vector<TableInput>& inputs, const TableOptions& options,
                     const Take& take) {
  if (options.decimal_mark == ',') reject("JSON's numbers have a decimal point; leave out --decimal");
  Slots slots(inputs, options);
  BatchBuilder batches(inputs, slots, NumberReader('.'), "record", take);
  Cells bound_keys;
  const auto take_record = [&](const Record& record) {
    const int64_t number = record.row.number;
    if (number == 1 || record.keys != bound_keys) {
      within(fmt::format("record {}", number), [&] { slots.bind_record(record.keys, number == 1); });
      bound_keys = record.keys;
    }
    for (size_t slot = 0; !record.nested.empty() && slot < slots.columns().size(); ++slot) {
      if (!std::ranges::binary_search(record.nested, slots.columns()[slot])) continue;
      reject("record {}: '{}' must be a single value", number, printable(slots.name(slot)));
    }
    batches.add(record.row);
  };
  read_json_records([&] { return text.next(); }, take_record);
  batches.flush();
  return batches.count();
}

}  // namespace

TableOptions::TableOptions(const Parameters& parameters)
    : columns(list_in(parameters, "columns", kMaxColumns)),
      keep(list_in(parameters, "keep", kMaxKept)),
      encoding(parameters.text("encoding").value_or("")),
      has_header(parameters.flag("header")) {
  const std::optional<std::string> mark = parameters.text("decimal");
  if (mark && mark != "point" && mark != "comma") reject("parameter 'decimal' must be 'point' or 'comma'");
  if (mark) decimal_mark = mark == "point" ? '.' : ',';
}

std::string TableBatch::place(size_t first, size_t last) const {
  if (first == last) return fmt::format("{} {}", noun, numbers[first]);
  return fmt::format("{}s {} to {}", noun, numbers[first], numbers[last]);
}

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
    : is_for_a_graph_(!model_path.empty()) {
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
    TableInput& input = inputs_.emplace_back(TableInput{port, port.shape->size() == 2 ? port.shape->back().size : 1});
    if (port.dtype == DType::kString)
      input.texts = encoded[port.name] ? encoded[port.name] : std::make_shared<const TextReader>();
  }
  std::ranges::stable_sort(inputs_, {}, [](const TableInput& input) { return input.port.has_default; });
}

void TableReader::read(const NextBlock& next_block, const TableOptions& options, const Take& take) const {
  TableText text(next_block, options.encoding);
  const auto read_rows = starts_with_records(text.start()) ? read_records : read_csv;
  if (read_rows(text, inputs_, options, take) == 0) reject("the table has no rows");
}

}  // namespace cameo::tables

#include <csv.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"
#include "tasks/tables/rows.h"

namespace cameo::tables {
namespace {

class CsvParser {
 public:
  CsvParser(char separator, const std::function<bool(Row&)>& take) : take_(take) {
    // A lenient parse would let one stray quote swallow the rows after it.
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, kSliceBytes);
  }
  CsvParser(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  void read(const NextBlock& next_block) {
    for (std::string_view block = next_block(); !block.empty(); block = next_block()) {
      for (size_t start = 0; start < block.size(); start += kSliceBytes) {
        const std::string_view slice = block.substr(start, kSliceBytes);
        checkpoint(10 * std::ssize(slice));
        const bool is_valid =
            csv_parse(&parser_, slice.data(), slice.size(), on_cell, on_row_end, this) == slice.size();
        if (!deliver()) return;
        if (csv_error(&parser_) == CSV_ENOMEM) throw std::bad_alloc();
        if (!is_valid) refuse(R"(a quote is out of place; put the whole cell in quotes, and write its own as "")");
        check_cell(parser_.entry_pos);
      }
    }
    const bool is_whole = csv_fini(&parser_, on_cell, on_row_end, this) == 0;
    if (deliver() && !is_whole) refuse("its quote is never closed");
  }

 private:
  // The limits are checked after this many bytes at most.
  static constexpr size_t kSliceBytes = 1 << 14;

  [[noreturn]] void refuse(std::string_view problem) const {
    reject("row {}, column {}: {}", row_.number, row_.cells.size() + 1, problem);
  }

  void check_cell(size_t bytes) const {
    if (bytes > kMaxCellBytes) refuse(fmt::format("a cell may have {} bytes; is a quote left open?", kMaxCellBytes));
  }

  // No exception may pass through libcsv, so each is kept until the rows before it have been delivered.
  template <typename Action>
  static void guarded(void* parser, const Action& action) {
    CsvParser& self = *static_cast<CsvParser*>(parser);
    try {
      if (!self.error_) action(self);
    } catch (...) {
      self.error_ = std::current_exception();
    }
  }

  static void on_cell(void* bytes, size_t size, void* parser) {
    guarded(parser, [&](CsvParser& self) { self.add_cell(static_cast<const char*>(bytes), size); });
  }

  static void on_row_end(int ending, void* parser) {
    guarded(parser, [&](CsvParser& self) { self.end_row(ending); });
  }

  // An empty cell comes as null, unless it was in quotes.
  void add_cell(const char* bytes, size_t size) {
    check_cell(size);
    row_bytes_ += size;
    if (row_.cells.size() == kMaxColumns || row_bytes_ > kMaxRowBytes) {
      refuse(fmt::format("a row may have {} cells and {} bytes", kMaxColumns, kMaxRowBytes));
    }
    is_empty_text_ = row_.cells.empty() && bytes && size == 0;
    row_.cells.emplace_back(bytes ? std::string_view(bytes, size) : "");
  }

  void end_row(int ending) {
    const bool follows_return = std::exchange(last_ending_, ending) == '\r';
    if (follows_return && ending == '\n' && row_.cells.empty()) return;
    Row row = std::exchange(row_, {row_.number + 1});
    row_.cells.reserve(row.cells.size());
    row_bytes_ = 0;
    const auto is_filled = [](const std::string& cell) { return !trimmed(cell).empty(); };
    if (std::exchange(is_empty_text_, false) || std::ranges::any_of(row.cells, is_filled)) {
      finished_.push_back(std::move(row));
    }
  }

  // Returns whether more rows are wanted.
  bool deliver() {
    if (!std::ranges::all_of(finished_, std::cref(take_))) return false;
    finished_.clear();
    if (error_) std::rethrow_exception(error_);
    return true;
  }

  const std::function<bool(Row&)>& take_;
  csv_parser parser_{};
  Row row_{1};
  size_t row_bytes_ = 0;
  bool is_empty_text_ = false;
  int last_ending_ = 0;
  std::vector<Row> finished_;
  std::exception_ptr error_;
};

}  // namespace

void read_csv_rows(const NextBlock& next_block, char separator, const std::function<bool(Row&)>& take) {
  CsvParser(separator, take).read(next_block);
}

}  // namespace cameo::tables

#include "tasks/tables/batch_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tables {
namespace {

// A model may widen each row to a hundred thousand features, so batches stay small.
constexpr size_t kRowsAtATime = 256;
constexpr size_t kBytesAtATime = 4 << 20;

bool takes_one_row(const TableInput& input) { return input.port.shape->front().size == 1; }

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

BatchBuilder::BatchBuilder(const std::vector<TableInput>& inputs, const Slots& slots, NumberReader numbers,
                           std::string_view noun, const std::function<void(TableBatch&)>& take)
    : inputs_(inputs),
      slots_(slots),
      numbers_(numbers),
      noun_(noun),
      take_(take),
      rows_at_a_time_(std::ranges::any_of(inputs, takes_one_row) ? 1 : kRowsAtATime),
      sums_(slots.first_kept()) {
  for (size_t first = 0; const TableInput& input : inputs) {
    for (int64_t i = 0; i < input.width && !input.texts; ++i) number_slots_.push_back(first + i);
    first += input.width;
  }
}

void BatchBuilder::add(const Row& row) {
  checkpoint(50 * std::ssize(slots_.columns()));
  for (size_t slot = 0; slot < slots_.columns().size(); ++slot) {
    bytes_ += sizeof(std::string) + cells_.emplace_back(cell_in(row, slot)).size();
  }
  rows_.push_back(row.number);
  ++count_;
  if (rows_.size() == rows_at_a_time_ || bytes_ >= kBytesAtATime) flush();
}

void BatchBuilder::flush() {
  if (rows_.empty()) return;
  if (count_ == std::ssize(rows_)) slots_.check_all_seen();
  learn_decimal_mark();
  TableBatch batch{.noun = noun_};
  for (size_t first = 0; const TableInput& input : inputs_) {
    if (slots_.is_seen(first)) batch.inputs.push_back({input.port.name, tensor_for(input, first)});
    first += input.width;
  }
  const size_t kept = slots_.columns().size() - slots_.first_kept();
  batch.kept = read_cells<std::string>(slots_.first_kept(), kept, [](const std::string& text) {
    check_encoding(text);
    return text;
  });
  batch.numbers = std::exchange(rows_, {});
  cells_.clear();
  bytes_ = 0;
  take_(batch);
}

bool BatchBuilder::is_summed_up_by(const Row& row) const {
  // A spreadsheet adds exact values, but saves them as it shows them.
  constexpr double kRounding = 1e-4;
  bool has_sum = false;
  for (const size_t slot : number_slots_) {
    double value = NAN;
    if (is_number(cell_in(row, slot)) && attempt([&] { value = numbers_.real(cell_in(row, slot)); })) return false;
    if (std::isnan(value)) continue;
    if (!(std::abs(value - sums_[slot]) <= kRounding * std::abs(sums_[slot]))) return false;
    has_sum = true;
  }
  return has_sum;
}

void BatchBuilder::learn_decimal_mark() {
  for (const auto look_at : {&NumberReader::learn_from, &NumberReader::prefer_point_in}) {
    for (size_t row = 0; row < rows_.size() && !numbers_.knows_mark(); ++row) {
      for (const size_t slot : number_slots_) (numbers_.*look_at)(cell(row, slot));
    }
  }
}

std::string_view BatchBuilder::cell_in(const Row& row, size_t slot) const {
  const int column = slots_.columns()[slot];
  return column != ColumnNames::kAbsent && column < std::ssize(row.cells) ? row.cells[column] : std::string_view();
}

std::string BatchBuilder::place(size_t row, size_t slot) const {
  return fmt::format("{} {}, column '{}'", noun_, rows_[row], printable(slots_.name(slot)));
}

template <typename T, typename Read>
Tensor BatchBuilder::read_cells(size_t first, size_t width, const Read& read) const {
  Tensor tensor(dtype_of<T>(), {std::ssize(rows_), static_cast<int64_t>(width)});
  const std::span<T> values = tensor.values<T>();
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t row = i / width, slot = first + i % width;
    try {
      values[i] = read(cell(row, slot));
    } catch (const Error& error) {
      throw error.within(place(row, slot));
    }
  }
  return tensor;
}

template <typename Wide>
Tensor BatchBuilder::read_numbers(const TableInput& input, size_t first,
                                  Wide (NumberReader::*read)(std::string_view) const) {
  const Tensor wide =
      read_cells<Wide>(first, input.width, [&](const std::string& text) { return (numbers_.*read)(text); });
  for (int64_t i = 0; const Wide value : wide.values<Wide>()) {
    sums_[first + i] += std::isnan(value) ? 0 : value;
    if (++i == input.width) i = 0;
  }
  Tensor narrow = wide.cast(input.port.dtype);
  if (const std::optional<int64_t> lost = first_lost<Wide>(wide, narrow)) {
    const size_t row = *lost / input.width, slot = first + *lost % input.width;
    reject("{}: {} cannot hold {}", place(row, slot), name_of(narrow.dtype()), printable(cell(row, slot)));
  }
  return narrow;
}

Tensor BatchBuilder::tensor_for(const TableInput& input, size_t first) {
  const auto read_text = [&](const std::string& text) { return input.texts->read(text); };
  const Tensor tensor = input.texts                  ? read_cells<std::string>(first, input.width, read_text)
                        : is_float(input.port.dtype) ? read_numbers(input, first, &NumberReader::real)
                                                     : read_numbers(input, first, &NumberReader::whole);
  return input.port.shape->size() == 1 ? tensor.reshaped({tensor.size()}) : tensor;
}

}  // namespace cameo::tables

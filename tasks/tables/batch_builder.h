#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/tables/slots.h"

namespace cameo::tables {

// Gathers rows, and every so often turns their cells into tensors for the model's inputs.
class BatchBuilder {
 public:
  // `noun` is what the file's format calls a row.
  BatchBuilder(const std::vector<TableInput>& inputs, const Slots& slots, NumberReader numbers, std::string_view noun,
               const std::function<void(TableBatch&)>& take);

  void add(const Row& row);

  // Delivers the rows that wait.
  void flush();

  // Counts all the rows that have been added.
  int64_t count() const { return count_; }

  // Returns whether the row has numbers for the model, each of which is the sum of those in the rows delivered so far.
  bool is_summed_up_by(const Row& row) const;

 private:
  void learn_decimal_mark();
  const std::string& cell(size_t row, size_t slot) const { return cells_[row * slots_.columns().size() + slot]; }
  std::string_view cell_in(const Row& row, size_t slot) const;
  std::string place(size_t row, size_t slot) const;
  Tensor tensor_for(const TableInput& input, size_t first);

  template <typename T, typename Read>
  Tensor read_cells(size_t first, size_t width, const Read& read) const;
  template <typename Wide>
  Tensor read_numbers(const TableInput& input, size_t first, Wide (NumberReader::*read)(std::string_view) const);

  const std::vector<TableInput>& inputs_;
  const Slots& slots_;
  NumberReader numbers_;
  const std::string_view noun_;
  const std::function<void(TableBatch&)>& take_;
  const size_t rows_at_a_time_;
  std::vector<size_t> number_slots_;
  std::vector<double> sums_;  // This has an entry for each of the model's slots.
  int64_t count_ = 0;

  // These hold the rows that wait for the next batch.
  std::vector<int64_t> rows_;
  Cells cells_;
  size_t bytes_ = 0;
};

}  // namespace cameo::tables

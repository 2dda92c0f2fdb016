#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cameo/model.h"
#include "cameo/parameters.h"
#include "tasks/tables/cells.h"
#include "tasks/tables/rows.h"

namespace cameo::tables {

// Holds what a user says about a table.
struct TableOptions {
  // Reads the parameters `columns`, `keep`, `encoding`, `decimal` and `header`.
  explicit TableOptions(const Parameters& parameters);

  Cells columns;  // These name the model's columns, in the order of its inputs.
  Cells keep;
  std::string encoding;
  char decimal_mark = 0;
  std::optional<bool> has_header;
};

// Holds some consecutive rows of a table.
struct TableBatch {
  // Returns text such as "rows 2 to 9", for the rows from `first` to `last` of this batch.
  std::string place(size_t first, size_t last) const;

  std::vector<NamedTensor> inputs;
  Tensor kept;  // This has the cells of the kept columns, as strings [rows, columns].
  std::vector<int64_t> numbers;
  std::string_view noun;  // This is what the file's format calls a row.
};

// Describes an input that `width` columns fill.
struct TableInput {
  Port port;
  int64_t width = 1;
  std::shared_ptr<const TextReader> texts;  // This is null for an input of numbers.
};

// Turns the rows of a CSV file or of JSON records into batches for a model's inputs, in constant memory.
class TableReader {
 public:
  // Returns why a table cannot fill these inputs, if it cannot.
  static std::optional<std::string> obstacle_in(const std::vector<Port>& inputs);

  // `model_path` is the graph, whose encoders tell the categories of its texts. It is empty for the inputs of a task.
  TableReader(const std::vector<Port>& inputs, const std::string& model_path);

  bool is_for_a_graph() const { return is_for_a_graph_; }

  // The blocks are those that a TableText takes. An error about a cell names its row and column.
  void read(const NextBlock& next_block, const TableOptions& options,
            const std::function<void(TableBatch&)>& take) const;

 private:
  std::vector<TableInput> inputs_;
  bool is_for_a_graph_;
};

}  // namespace cameo::tables

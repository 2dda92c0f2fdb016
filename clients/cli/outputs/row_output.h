#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/cli/options.h"
#include "clients/formats/file.h"
#include "tasks/tables/row_writer.h"

namespace cameo::cli {

// Returns the format of a file of rows that has this name, if it is one.
std::optional<tables::RowFormat> row_format_of(const std::string& path);

// Prints or saves rows as they come. A file appears only at finish(), and then whole. Text takes constant memory, but
// arrays and aligned columns must wait for the last row.
class RowOutput {
 public:
  // This says how to print the rows if the user names no file and no format.
  enum class Screen { kCsv, kAligned };

  RowOutput(const OutputOptions& options, Screen screen);

  // Returns whether write() prints.
  bool prints() const { return printed_.has_value(); }

  void write(const std::vector<tables::Column>& columns);
  void finish();

 private:
  std::vector<tables::Column> whole() const;

  const OutputOptions& options_;
  std::optional<FileWriter> file_;
  std::optional<tables::RowWriter> saved_;
  std::optional<tables::RowWriter> printed_;
  bool waits_ = false;
  std::vector<std::vector<tables::Column>> waiting_;
};

}  // namespace cameo::cli

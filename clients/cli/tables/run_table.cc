#include "clients/cli/tables/run_table.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "clients/cli/inputs/inputs.h"
#include "clients/cli/outputs/row_output.h"
#include "clients/cli/tasks/task_runs.h"
#include "clients/cli/terminal/progress.h"
#include "clients/formats/bad_input.h"
#include "tasks/support/port.h"
#include "tasks/support/rows.h"
#include "tasks/tables/table_text.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

using tables::Column;
using tables::TableBatch;

class Blocks {
 public:
  explicit Blocks(const std::string& path) : file_(path, std::ios::binary) {
    if (!file_) throw bad_input("cannot open it: {}", std::strerror(errno));
  }

  std::string_view next() {
    if (file_.read(block_.data(), std::ssize(block_)).bad())
      throw bad_input("cannot read it: {}", std::strerror(errno));
    position_ += file_.gcount();
    return {block_.data(), static_cast<size_t>(file_.gcount())};
  }

  size_t position() const { return position_; }

 private:
  std::ifstream file_;
  std::string block_ = std::string(tables::TableText::kBlockBytes, '\0');
  size_t position_ = 0;
};

// One object in a .json file has a member for each input, so only a list is a table there.
bool holds_records(const std::string& path, const std::string& encoding) {
  const std::string extension = extension_of(path);
  std::error_code absent;
  if ((extension != ".json" && extension != ".jsonl" && extension != ".ndjson") || !fs::is_regular_file(path, absent))
    return false;
  return within(path, [&] {
    Blocks blocks(path);
    const tables::TableText text([&] { return blocks.next(); }, encoding);
    const std::string_view start = text.start();
    return tables::starts_with_records(start) && (extension != ".json" || start.find('[') < start.find('{'));
  });
}

// If the model refuses a batch, this looks for the row that is to blame.
std::vector<NamedTensor> answer(const CallTask& call, const TableBatch& batch) {
  try {
    return call(batch.inputs);
  } catch (const Error& error) {
    for (size_t row = 0; row < batch.numbers.size() && error.code() == ErrorCode::kInvalidInput; ++row) {
      std::vector<NamedTensor> inputs = batch.inputs;
      for (NamedTensor& input : inputs) input.tensor = row_of(input.tensor, static_cast<int64_t>(row));
      within(batch.place(row, row), [&] { call(inputs); });
    }
    throw error.within(batch.place(0, batch.numbers.size() - 1));
  }
}

// A task may give a row any number of answers, each of which then needs that row's cells.
Tensor repeated_for(std::span<const int64_t> rows, const Tensor& kept) {
  std::vector<Tensor> parts = {Tensor(DType::kString, {0, kept.shape()[1]})};
  for (const int64_t row : rows) parts.push_back(row_of(kept, row));
  return stacked(parts);
}

}  // namespace

std::string find_table(const InputOptions& options, const OutputOptions& outputs,
                       const std::function<std::vector<Port>()>& inputs) {
  const std::string encoding = parameters_of(options).text("encoding").value_or("");
  for (const std::string& argument : options.sources) {
    const auto [input, path] = parse_source(argument);
    const std::string extension = extension_of(path);
    const bool is_csv = extension == ".csv" || extension == ".tsv";
    if (!is_csv && (!input.empty() || !holds_records(path, encoding) || tables::TableReader::obstacle_in(inputs())))
      continue;
    if (options.sources.size() > 1 || !input.empty() || options.random || !options.dimensions.empty() ||
        !options.text.texts.empty() || !options.pictures.last_flag.empty() || outputs.top > 0 ||
        !outputs.drawings.empty()) {
      throw bad_input("a table holds all the inputs; give -i {} alone, without --top or flags for other inputs", path);
    }
    return path;
  }
  return "";
}

void run_table(const std::string& path, const tables::TableReader& reader, const CallTask& call,
               const std::vector<Port>& ports, const Parameters& parameters, const OutputOptions& options) {
  const tables::TableOptions table(parameters);
  const PortIndex index(ports);
  std::error_code is_a_pipe;
  const auto size = static_cast<double>(fs::file_size(path, is_a_pipe));
  Blocks blocks = within(path, [&] { return Blocks(path); });
  RowOutput output(options, RowOutput::Screen::kCsv);
  ProgressBar bar;
  int64_t done = 0;
  const auto take = [&](TableBatch& batch) {
    std::vector<Column> columns;
    for (auto& [name, tensor] : answer(call, batch)) {
      columns.push_back({name, tensor, index.named(name).labels});
      if (name != "row" || tensor.dtype() != DType::kInt64 || reader.is_for_a_graph()) continue;
      batch.kept = repeated_for(tensor.values<int64_t>(), batch.kept);
      for (int64_t& row : tensor.values<int64_t>()) row += done;
    }
    tables::check_rows(columns, batch.kept.shape()[0]);
    output.write(tables::with_kept(batch.kept, table.keep, std::move(columns)));
    done += std::ssize(batch.numbers);
    if (!output.prints()) bar.show("Running", blocks.position() / size, fmt::format("{} rows", done));
  };
  within(path, [&] { reader.read([&] { return blocks.next(); }, table, take); });
  bar.clear();
  output.finish();
}

}  // namespace cameo::cli

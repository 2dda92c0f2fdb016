#include "clients/cli/text/run_text.h"

#include <algorithm>
#include <numeric>

#include "clients/cli/outputs/outputs.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/json_builder.h"
#include "tasks/support/rows.h"

namespace cameo::cli {
namespace {

// This many rows fill the batches of a few threads, and keep the progress bar moving.
constexpr size_t kRowsAtATime = 64;
// Long texts go in smaller groups, so that their windows together stay within the limit of a request.
constexpr size_t kBytesAtATime = 32 << 10;

// If a task has this output, its other outputs list answers, and this one says which row each belongs to.
constexpr std::string_view kRow = "row";

Tensor entry_of(const Tensor& column, int64_t index) {
  return row_of(column, index).reshaped({column.shape().begin() + 1, column.shape().end()});
}

// Holds the outputs for all rows.
struct Answers {
  // Returns the row of each entry of the outputs.
  std::vector<int64_t> rows() const {
    const auto listed = std::ranges::find(ports, kRow, &Port::name);
    std::vector<int64_t> result(columns[0].shape()[0]);
    std::iota(result.begin(), result.end(), 0);
    if (listed != ports.end()) std::ranges::copy(columns[listed - ports.begin()].values<int64_t>(), result.begin());
    return result;
  }

  std::vector<Port> ports;
  std::vector<Tensor> columns;
};

size_t end_of_group(const TextRows& rows, size_t begin) {
  const size_t most = std::min(begin + kRowsAtATime, rows.size());
  size_t end = begin + 1;
  for (size_t bytes = rows.bytes(begin); end < most && bytes + rows.bytes(end) <= kBytesAtATime; ++end) {
    bytes += rows.bytes(end);
  }
  return end;
}

Answers gather(const TextRows& rows, const CallTask& call, std::vector<Port> ports) {
  std::map<std::string, std::vector<Tensor>> parts;
  ProgressBar bar;
  for (size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    end = end_of_group(rows, begin);
    bar.show("Running", static_cast<double>(begin) / rows.size(), fmt::format("{} of {}", begin, rows.size()));
    rows.naming(begin, end, [&](const std::vector<NamedTensor>& inputs) {
      for (auto& [name, tensor] : call(inputs)) {
        if (std::ranges::count(ports, name, &Port::name) == 0) ports.push_back({name, tensor.dtype()});
        for (int64_t& row : name == kRow ? tensor.values<int64_t>() : std::span<int64_t>()) row += begin;
        parts[name].push_back(tensor);
      }
    });
  }
  Answers answers{std::move(ports)};
  for (const Port& port : answers.ports) answers.columns.push_back(stacked(std::exchange(parts[port.name], {})));
  for (const Tensor& column : answers.columns) {
    if (column.shape()[0] != answers.columns[0].shape()[0])
      throw bad_input("the outputs differ in their number of rows");
  }
  return answers;
}

// Writes an object for each entry of the outputs.
std::string as_json_lines(const Answers& answers) {
  const std::vector<int64_t> rows = answers.rows();
  std::string lines;
  for (size_t entry = 0; entry < rows.size(); ++entry) {
    JsonBuilder json;
    json.object([&] {
      json.key(kRow).value(rows[entry]);
      for (size_t i = 0; i < answers.ports.size(); ++i) {
        const Port& port = answers.ports[i];
        if (port.name != kRow) json.key(port.name).value(entry_of(answers.columns[i], entry), port);
      }
    });
    lines += json.text();
  }
  return lines;
}

void print_table(const TextRows& texts, const Answers& answers) {
  std::vector<std::string> headings = {"text"};
  for (const Port& port : answers.ports) headings.push_back(port.name);
  Table table(headings);
  const std::vector<int64_t> rows = answers.rows();
  for (size_t entry = 0; entry < rows.size(); ++entry) {
    const std::string& title = texts.title(std::clamp<int64_t>(rows[entry], 0, texts.size() - 1));
    const std::string start = fmt::format("{:.30}", title);
    std::vector<std::string> cells = {start == title ? title : start + "..."};
    for (size_t i = 0; i < answers.ports.size(); ++i) {
      const Tensor value = entry_of(answers.columns[i], entry);
      const bool is_one_text = value.dtype() == DType::kString && value.size() == 1;
      cells.push_back(is_one_text ? value.values<std::string>()[0] : first_elements(value, answers.ports[i]));
    }
    table.add(std::move(cells));
  }
  table.print();
}

}  // namespace

void run_text(const TextRows& rows, const CallTask& call, std::vector<Port> ports, const OutputOptions& options) {
  const Answers answers = gather(rows, call, std::move(ports));
  const std::string extension = extension_of(options.path);
  OutputOptions rest = options;
  if (extension == ".jsonl") {
    within(options.path, [&] { write_file(options.path, as_json_lines(answers)); });
    rest.path.clear();
  } else if (extension == ".npy" && std::ranges::count(answers.ports, kRow, &Port::name) == 0) {
    // The file holds one array, and the one that matters is the first with numbers.
    const size_t i = std::ranges::find(answers.ports, DType::kFloat32, &Port::dtype) - answers.ports.begin();
    deliver_outputs({.outputs = {{answers.ports.at(i).name}}}, {answers.columns.at(i)}, {.path = options.path});
    rest.path.clear();
  }
  if (!rest.path.empty() || options.json || options.top > 0) {
    deliver_outputs({.outputs = answers.ports}, answers.columns, rest);
  } else if (options.path.empty()) {
    print_table(rows, answers);
  }
}

}  // namespace cameo::cli

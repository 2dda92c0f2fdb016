// The task "table" runs a model over the rows of a CSV file or of JSON records. Its outputs are the graph's own for all
// rows, then NAME.labels for each that has labels, and last the kept cells.

#include "tasks/tables/table_task.h"

#include <algorithm>

#include "tasks/file_input.h"
#include "tasks/folders/labels.h"
#include "tasks/support/rows.h"
#include "tasks/tables/table_reader.h"
#include "tasks/text/text_model.h"

namespace cameo::tables {
namespace {

constexpr std::string_view kKept = "kept_cells";
constexpr std::string_view kLabels = ".labels";

class TableJob : public Job {
 public:
  explicit TableJob(const std::vector<Port>& outputs) : outputs_(outputs), parts_(outputs.size()) {}

  void add(TableBatch& batch) {
    if (runs.size() == Task::kMaxRuns) reject("a request may have {} rows; send fewer at a time", rows);
    rows += std::ssize(batch.numbers);
    runs.push_back(std::move(batch.inputs));
    kept_.push_back(batch.kept);
    for (std::vector<Tensor>& parts : parts_) parts.emplace_back();
  }

  void read(size_t run, std::span<const Tensor> outputs) override {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      check_rows({{outputs_[i].name, outputs[i]}}, kept_[run].shape()[0]);
      parts_[i][run] = outputs[i];
    }
  }

  std::vector<Tensor> finish() override {
    std::vector<Tensor> answers(parts_.size());
    std::ranges::transform(parts_, answers.begin(), stacked);
    for (const Port& output : outputs_) {
      if (!output.labels.empty()) answers.push_back(Tensor::of({std::ssize(output.labels)}, output.labels));
    }
    answers.push_back(stacked(kept_));
    return answers;
  }

 private:
  const std::vector<Port>& outputs_;
  std::vector<std::vector<Tensor>> parts_;  // For each output, this has the tensor of each run.
  std::vector<Tensor> kept_;
};

std::vector<Port> labelled_outputs(const tasks::Candidate& model) {
  ModelInfo labelled{.outputs = model.graph.outputs};
  tasks::add_labels(model.settings.labels, labelled);
  tasks::add_labels(tasks::labels_in_metadata(model.graph), labelled);
  return std::move(labelled.outputs);
}

class TableTask : public Task {
 public:
  explicit TableTask(const tasks::Candidate& model)
      : reader_(model.graph.inputs, model.graph_path), outputs_(labelled_outputs(model)) {
    info_ = {
        .name = "table", .inputs = {tasks::port(std::string(tasks::kTable), DType::kString, {1})}, .outputs = outputs_};
    for (const Port& output : outputs_) {
      if (!output.labels.empty())
        info_.outputs.push_back(tasks::port(output.name + std::string(kLabels), DType::kString));
    }
    info_.outputs.push_back(tasks::port(std::string(kKept), DType::kString, {-1, -1}));
  }

 private:
  std::unique_ptr<Job> prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const override {
    const std::span<const std::string> files = inputs.front().tensor.values<std::string>();
    if (files.size() != 1) reject("a request has one table, not {}", files.size());
    auto job = std::make_unique<TableJob>(outputs_);
    std::string_view file = files.front();
    reader_.read([&] { return std::exchange(file, {}); }, TableOptions(parameters),
                 [&](TableBatch& batch) { job->add(batch); });
    return job;
  }

  const TableReader reader_;
  const std::vector<Port> outputs_;
};

}  // namespace

std::vector<Column> columns_of(const std::vector<NamedTensor>& answers, const std::vector<std::string>& keep) {
  Tensor kept;
  std::vector<Column> outputs;
  for (const auto& [name, tensor] : answers) {
    const auto is_labelled = [&name = name](const Column& output) {
      return output.name + std::string(kLabels) == name;
    };
    const bool may_be_labels = name.ends_with(kLabels) && tensor.dtype() == DType::kString;
    const auto labelled = may_be_labels ? std::ranges::find_if(outputs, is_labelled) : outputs.end();
    if (labelled != outputs.end()) {
      labelled->labels.assign(tensor.values<std::string>().begin(), tensor.values<std::string>().end());
    } else if (name == kKept) {
      kept = tensor;
    } else {
      outputs.push_back({name, tensor});
    }
  }
  if (kept.rank() != 2 || kept.shape()[1] != std::ssize(keep)) reject("the answer lacks the kept columns");
  return with_kept(kept, keep, std::move(outputs));
}

}  // namespace cameo::tables

namespace cameo::tasks {

TaskPtr recognise_table(const Candidate& model) {
  const auto is_column = [](const Port& output) { return !is_container(output.dtype) && output.name != tables::kKept; };
  // The first takes tokens. A request for the second could not be told from one for the task.
  const auto is_no_column = [](const Port& input) {
    return input.name == "input_ids" || (input.name == kTable && input.dtype == DType::kString);
  };
  const bool is_tabular = !tables::TableReader::obstacle_in(model.graph.inputs) &&
                          std::ranges::none_of(model.graph.inputs, is_no_column) &&
                          std::ranges::all_of(model.graph.outputs, is_column);
  return is_tabular ? std::make_unique<tables::TableTask>(model) : nullptr;
}

}  // namespace cameo::tasks

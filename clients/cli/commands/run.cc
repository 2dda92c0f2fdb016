#include <algorithm>

#include "cameo/engine.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/inputs/inputs.h"
#include "clients/cli/outputs/outputs.h"
#include "clients/cli/outputs/row_output.h"
#include "clients/cli/photos/run_photos.h"
#include "clients/cli/sound/sound_tensors.h"
#include "clients/cli/sound/transcribe.h"
#include "clients/cli/tables/run_table.h"
#include "clients/cli/tasks/task_runs.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "tasks/file_input.h"
#include "tasks/folders/labels.h"
#include "tasks/pictures/picture_input.h"
#include "tasks/support/port.h"
#include "tasks/support/rows.h"

namespace cameo::cli {
namespace {

std::vector<NamedTensor> named(const std::vector<Port>& ports, const std::vector<Tensor>& values) {
  std::vector<NamedTensor> outputs;
  outputs.reserve(ports.size());
  for (const Port& port : ports) outputs.push_back({port.name, values[outputs.size()]});
  return outputs;
}

std::vector<std::string> given_labels(const OutputOptions& options) {
  return options.labels_file.empty() ? std::vector<std::string>() : tasks::labels_in_file(options.labels_file);
}

void run_on_text(Engine& engine, const RunOptions& options) {
  const TextRows rows(options.inputs);
  const auto pipeline = load_pipeline(engine, options.load);
  const Parameters parameters = parameters_of(options.inputs);
  // Tokenizing is so quick that a text which will be refused is best found before any has run.
  for (size_t row = 0; row < rows.size() && rows.size() > 1; ++row) {
    rows.naming(row, row + 1, [&](const auto& inputs) { pipeline->task().start(inputs, parameters); });
  }
  run_text(
      rows, [&](const auto& inputs) { return pipeline->run(inputs, parameters); }, pipeline->task().info().outputs,
      options.outputs);
}

void run_on_speech(Engine& engine, const RunOptions& options) {
  Transcriber transcriber(options.inputs, options.outputs);
  const auto pipeline = load_pipeline(engine, options.load);
  transcriber.run([&](const NamedTensor& files, const TextOptions& settings, const Transcriber::OnText& on_text) {
    return pipeline->run({files}, parameters_of({.text = settings}), on_text);
  });
}

// The columns fill the graph's inputs or, if the model takes text, its task's.
void run_on_table(Engine& engine, const std::string& path, const RunOptions& options) {
  const Parameters parameters = parameters_of(options.inputs);
  ModelInfo info = read_model_info(options.load.path);
  if (std::ranges::count(info.inputs, "input_ids", &Port::name) > 0) {
    const auto pipeline = load_pipeline(engine, options.load);
    const TaskInfo& task = pipeline->task().info();
    const auto call = [&](const auto& inputs) { return pipeline->run(inputs, parameters); };
    return run_table(path, tables::TableReader(task.inputs, ""), call, task.outputs, parameters, options.outputs);
  }
  const auto reader = within(describe_run(options.load.path, options.inputs),
                             [&] { return tables::TableReader(info.inputs, options.load.path); });
  const std::vector<std::string> labels = given_labels(options.outputs);
  if (!tasks::add_labels(labels.empty() ? tasks::labels_of(info, options.load.location) : labels, info) &&
      !labels.empty()) {
    throw bad_input("{} has {} labels, but no output that lacks labels has as many scores", options.outputs.labels_file,
                    labels.size());
  }
  const Model model = load_model(engine, options.load);
  const auto call = [&](const auto& inputs) { return named(info.outputs, model.run(inputs)); };
  run_table(path, reader, call, info.outputs, parameters, options.outputs);
}

void run_graph_on_photos(Engine& engine, const Photos& photos, const RunOptions& options) {
  const Model model = load_model(engine, options.load);
  const Port* port = sole_input(model.info().inputs);
  if (!port) throw bad_input("several photos need a model with one input, not {}", list_required(model.info().inputs));
  const PictureInput input(*port, model.info(), options.load.path, PictureOptions(options.inputs.pictures.settings),
                           options.inputs.dimensions);
  const auto call = [&](const NamedTensor& files) {
    std::vector<std::vector<Tensor>> parts(model.info().outputs.size());
    for (const std::string& file : files.tensor.values<std::string>()) {
      for (size_t i = 0; const Tensor& output : model.run({{port->name, input.prepare(file).tensor}})) {
        std::vector<int64_t> shape = output.shape();
        if (shape.empty() || shape[0] != 1) shape.insert(shape.begin(), 1);
        parts[i++].push_back(output.reshaped(shape));
      }
    }
    std::vector<Tensor> outputs(parts.size());
    std::ranges::transform(parts, outputs.begin(), stacked);
    return named(model.info().outputs, outputs);
  };
  run_photos(photos.files, call, engine.threads(), options.outputs);
}

// Returns false if one photo is to be an ordinary input of the graph.
bool run_on_photos(Engine& engine, const Photos& photos, const RunOptions& options) {
  const OutputOptions& outputs = options.outputs;
  const TaskSettings settings{options.inputs.pictures.settings, given_labels(outputs)};
  const TaskSetup setup = read_task(options.load.location, read_model_info(options.load.path), {}, settings);
  const bool has_task = setup.task && tasks::file_input_of(setup.task->info()) == tasks::kImage;

  // An array holds the graph's own outputs. So does JSON for one photo, as it does for any other input.
  const bool saves_arrays = !outputs.path.empty() && !row_format_of(outputs.path);
  const bool saves_rows = row_format_of(outputs.path) && extension_of(outputs.path) != ".json";
  const bool ranks_scores =
      outputs.top > 0 && photos.is_one_file && !(has_task && setup.task->info().name == "object-detection");
  const bool wants_json = photos.is_one_file && (outputs.json || !outputs.path.empty());
  const bool wants_tensors =
      saves_arrays || (!saves_rows && (ranks_scores || wants_json)) || !options.inputs.dimensions.empty();
  const bool needs_task = !options.inputs.text.parameters.empty() || !outputs.drawings.empty() ||
                          (!ranks_scores && (outputs.top > 0 || !outputs.labels_file.empty()));

  if (has_task && (needs_task || !wants_tensors)) {
    if (!options.inputs.dimensions.empty()) throw bad_input("--dim does not go with labels and boxes; use --size");
    const auto pipeline = load_pipeline(engine, options.load, settings);
    Parameters parameters = parameters_of(options.inputs);
    if (outputs.top > 0) parameters.add("top_k", int64_t{outputs.top});
    const auto call = [&](const NamedTensor& files) { return pipeline->run({files}, parameters); };
    run_photos(photos.files, call, engine.threads(), outputs);
    return true;
  }
  if (needs_task) {
    throw bad_input("{} gives no labels or boxes: {}", options.load.path,
                    setup.has_fault ? setup.why_no_task : "if it is a bare classifier or YOLO, give --labels FILE");
  }
  if (photos.is_one_file) {
    if (has_task && wants_json && !saves_arrays && !ranks_scores) {
      print_to_stderr("note", "these are the graph's own outputs; for labels and boxes as JSON, use -o FILE.jsonl");
    }
    return false;
  }
  for (const std::string& warning : setup.warnings) print_to_stderr("warning", warning);
  run_graph_on_photos(engine, photos, options);
  return true;
}

}  // namespace

void run(const RunOptions& options) {
  if (options.prompt) return run_prompt(options);
  refuse_overwriting_input(options.outputs.path, options.load.path, options.inputs);
  refuse_overwriting_input(options.outputs.path, options.outputs.labels_file, {});
  Engine engine(options.load.threads);
  if (is_for_speech(options.inputs, [&] { return read_model_info(options.load.path); }))
    return run_on_speech(engine, options);
  check_output_name(options.outputs.path);
  const std::string table =
      find_table(options.inputs, options.outputs, [&] { return read_model_info(options.load.path).inputs; });
  if (!table.empty()) return run_on_table(engine, table, options);
  const Photos photos = find_photos(options.inputs, options.outputs.drawings);
  if (!photos.files.empty() && !has_text(options.inputs) && run_on_photos(engine, photos, options)) return;
  refuse_unused_flags(options.outputs);
  if (has_text(options.inputs)) return run_on_text(engine, options);

  const Model model = load_model(engine, options.load);
  const OutputOptions delivery =
      with_sample_rate(options.outputs, {model.info(), options.load.path, options.inputs.sample_rate});
  const std::vector<NamedTensor> inputs = gather_inputs(model.info(), options.load.path, options.inputs);
  const std::vector<Tensor> outputs =
      within(describe_run(options.load.path, options.inputs), [&] { return model.run(inputs); });
  const bool ranks = options.outputs.top > 0;
  deliver_outputs(model.info(), outputs, delivery,
                  ranks ? tasks::labels_of(model.info(), options.load.location) : std::vector<std::string>());
}

}  // namespace cameo::cli

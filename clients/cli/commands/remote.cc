// This file has the subcommands that only call a server.

#include <algorithm>
#include <map>

#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/remote_model.h"
#include "clients/cli/outputs/outputs.h"
#include "clients/cli/outputs/row_output.h"
#include "clients/cli/photos/run_photos.h"
#include "clients/cli/reports/latencies.h"
#include "clients/cli/sound/sound_tensors.h"
#include "clients/cli/sound/transcribe.h"
#include "clients/cli/tables/run_table.h"
#include "clients/cli/tasks/task_runs.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "tasks/file_input.h"
#include "tasks/support/port.h"
#include "tasks/tables/table_task.h"

namespace cameo::cli {
namespace {

// Takes out of a reply the lists of labels that cameo's server adds when it is asked to, and returns them by output.
std::map<std::string, std::vector<std::string>> take_labels(const ModelInfo& info, std::vector<NamedTensor>& reply) {
  constexpr std::string_view kSuffix = ".labels";
  const PortIndex declared(info.outputs);
  std::map<std::string, std::vector<std::string>> labels;
  std::erase_if(reply, [&](const NamedTensor& output) {
    const auto& [name, tensor] = output;
    if (!name.ends_with(kSuffix) || tensor.dtype() != DType::kString || declared.find(name)) return false;
    const std::span<const std::string> texts = tensor.values<std::string>();
    labels[name.substr(0, name.size() - kSuffix.size())].assign(texts.begin(), texts.end());
    return true;
  });
  return labels;
}

void infer_table(const RemoteModel& model, const std::string& path, const InferOptions& options) {
  if (!options.outputs.labels_file.empty())
    throw bad_input("a served model's labels come from its own files, not from --labels");
  RowOutput output(options.outputs, RowOutput::Screen::kCsv);
  const std::vector<NamedTensor> answers = [&] {
    const Progress progress("Running");
    return model.run({read_file_input(tasks::kTable, path)}, options.inputs);
  }();
  output.write(tables::columns_of(answers, tables::TableOptions(parameters_of(options.inputs)).keep));
  output.finish();
}

// Only the server knows how its model wants a photo, so it gets the file unless this command can prepare it: by flags,
// or for an input of integers, which takes the levels as they are.
bool sends_files(const RemoteModel& model, const Photos& photos, const InferOptions& options) {
  if (photos.files.empty() || has_text(options.inputs)) return false;
  if (!options.inputs.pictures.last_flag.empty() || !options.outputs.labels_file.empty()) {
    if (photos.is_one_file) return false;
    throw bad_input(
        "for several photos, the server prepares them and names the classes; put that in the model's config");
  }
  if (!photos.is_one_file || !options.inputs.text.parameters.empty() || !options.outputs.drawings.empty()) return true;
  return std::ranges::any_of(model.info().inputs, is_float, &Port::dtype) && !options.inputs.random;
}

void infer_photos(const RemoteModel& model, const Photos& photos, const InferOptions& options) {
  constexpr int kRequestsAtATime = 4;
  InputOptions settings{.text = options.inputs.text};
  if (options.outputs.top > 0) settings.text.parameters.try_emplace("top_k", int64_t{options.outputs.top});
  const auto call = [&](const NamedTensor& files) { return model.run({files}, settings); };
  run_photos(photos.files, call, kRequestsAtATime, options.outputs);
}

}  // namespace

void infer(const InferOptions& options) {
  refuse_overwriting_input(options.outputs.path, "", options.inputs);
  refuse_overwriting_input(options.outputs.path, options.outputs.labels_file, {});
  const RemoteModel model(options.remote);
  if (is_for_speech(options.inputs, [&] { return model.info(); })) {
    const auto call = [&](const NamedTensor& files, const TextOptions& settings, const Transcriber::OnText&) {
      return model.run({files}, {.text = settings});
    };
    return Transcriber(options.inputs, options.outputs).run(call);
  }
  check_output_name(options.outputs.path);
  const std::string table = find_table(options.inputs, options.outputs, [&] { return model.info().inputs; });
  if (!table.empty()) return infer_table(model, table, options);
  const Photos photos = find_photos(options.inputs, options.outputs.drawings);
  if (sends_files(model, photos, options)) return infer_photos(model, photos, options);
  refuse_unused_flags(options.outputs);
  if (has_text(options.inputs)) {
    const InputOptions settings{.text = options.inputs.text};
    const auto call = [&](const auto& inputs) { return model.run(inputs, settings); };
    return run_text(TextRows(options.inputs), call, {}, options.outputs);
  }

  const ModelInfo info = model.info();
  OutputOptions rest = with_sample_rate(options.outputs, {info, "", options.inputs.sample_rate});
  const std::vector<NamedTensor> inputs = gather_inputs(info, "", options.inputs);
  InputOptions origin = options.inputs;
  if (rest.top > 0 && rest.labels_file.empty()) origin.text.parameters["cameo_labels"] = true;
  std::vector<NamedTensor> reply = model.run(inputs, origin);
  auto labels = take_labels(info, reply);
  std::vector<Port> ports;
  std::vector<Tensor> values;
  for (auto& [name, tensor] : reply) {
    ports.push_back({.name = name, .dtype = tensor.dtype()});
    values.push_back(std::move(tensor));
  }
  // The labels stay out of the saved file, whose form must not depend on --top.
  if (!labels.empty() && !rest.path.empty()) {
    deliver_outputs({.outputs = ports}, values,
                    {.path = std::exchange(rest.path, ""), .sample_rate = rest.sample_rate});
  }
  for (Port& port : ports) port.labels = std::move(labels[port.name]);
  deliver_outputs({.outputs = ports}, values, rest);
}

void bench_server(const BenchOptions& options) {
  RemoteOptions remote = options.remote;
  remote.address = options.load.source;
  const RemoteModel model(remote);
  const std::vector<NamedTensor> inputs = gather_inputs(model.info(), "", options.inputs);
  const Latencies latencies([&] { model.run(inputs, options.inputs); }, options.seconds, options.concurrency);

  if (options.json) {
    JsonBuilder json;
    json.object([&] {
      json.key("concurrency").value(options.concurrency);
      json.key("requests_per_second").value(latencies.rate());
      latencies.write(json);
    });
    return fmt::print("{}", json.text());
  }
  print_line(fmt::format("runs         {}, {} at a time", latencies.runs(), options.concurrency));
  print_line(fmt::format("throughput   {:.1f} requests a second", latencies.rate()));
  print_line("latency      " + latencies.text());
}

}  // namespace cameo::cli

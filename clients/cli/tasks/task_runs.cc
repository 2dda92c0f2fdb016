#include "clients/cli/tasks/task_runs.h"

#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "tasks/file_input.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"

namespace cameo::cli {

std::unique_ptr<const Pipeline> load_pipeline(Engine& engine, const LoadOptions& options,
                                              const TaskSettings& settings) {
  auto pipeline = [&] {
    const Progress progress("Loading");
    return std::make_unique<const Pipeline>(engine, options.location, options.model, settings);
  }();
  for (const std::string& warning : pipeline->warnings()) print_to_stderr("warning", warning);
  return pipeline;
}

Parameters parameters_of(const InputOptions& options) {
  Parameters parameters;
  for (const auto& parameter : options.text.parameters) {
    std::visit([&](const auto& value) { parameters.add(parameter.first, value); }, parameter.second);
  }
  return parameters;
}

std::string file_input_of(const LoadOptions& options) {
  const TaskSetup setup = read_task(options.location, read_model_info(options.path));
  return setup.task ? std::string(tasks::file_input_of(setup.task->info())) : "";
}

NamedTensor read_file_input(std::string_view input, const std::string& path) {
  return tasks::one_file(input, within(path, [&] { return read_file(path); }));
}

}  // namespace cameo::cli

#include "cameo/task.h"

#include <algorithm>

#include "tasks/recognise.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo {
namespace {

using namespace tasks;

std::string names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return join(names);
}

void recognise(const Candidate& model) {
  for (const auto recogniser : kRecognisers) {
    model.setup.task = recogniser(model);
    if (model.setup.task) return;
  }
  model.setup.why_no_task =
      model.setup.tokenizer
          ? fmt::format("cameo has no task for the architecture in its config.json, with the outputs {}",
                        printable(names_of(model.graph.outputs)))
          : "it has no tokenizer.json or vocab.txt beside it, gives no labels or boxes for photos, and has no inputs "
            "that a table can fill";
}

}  // namespace

bool Candidate::is(std::string_view architecture) const {
  return std::ranges::any_of(config["architectures"].list(),
                             [&](JsonView name) { return name.text().ends_with(architecture); });
}

std::unique_ptr<Job> Task::start(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const {
  for (const auto& [name, tensor] : inputs) {
    const auto port = std::ranges::find(info_.inputs, name, &Port::name);
    if (port == info_.inputs.end()) {
      reject("{} has no input '{}'; its inputs are {}", info_.name, printable(name), names_of(info_.inputs));
    }
    if (tensor.dtype() != port->dtype) {
      reject("input '{}' is {}, but must be {}", name, name_of(tensor.dtype()), name_of(port->dtype));
    }
  }
  for (const Port& port : info_.inputs) {
    const auto count = std::ranges::count(inputs, port.name, &NamedTensor::name);
    if (count > 1) reject("input '{}' is given twice", port.name);
    if (count == 0 && !port.has_default) reject("{} needs the input '{}'", info_.name, port.name);
  }
  return prepare(inputs, parameters);
}

TaskSetup read_task(const ModelLocation& location, const ModelInfo& info,
                    const std::function<void(const std::string& path)>& before_reading, const TaskSettings& settings) {
  TaskSetup setup;
  const ModelFiles files(location.folder, before_reading);
  try {
    setup.tokenizer = files.tokenizer();
    recognise({info, files, ModelFiles(location.original, before_reading), files.json("config.json"), setup,
               location.graph, settings});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kResourceExhausted) throw;
    setup.why_no_task = error.what();
    setup.has_fault = true;
    setup.warnings = {"it takes only tensors: " + setup.why_no_task};
  }
  return setup;
}

}  // namespace cameo

#include <algorithm>
#include <filesystem>

#include "cameo/engine.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/remote_model.h"
#include "clients/cli/compare/departure.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/file.h"
#include "clients/formats/json_builder.h"
#include "tasks/support/port.h"
#include "tasks/support/text.h"

namespace cameo::cli {
namespace {

// Returns the name under which `cameo serve`, or a Triton repository, would serve the file.
std::string served_name(const ModelLocation& location) {
  const bool is_version = parse_count(location.name) && location.graph.ends_with("model.onnx");
  return is_version ? std::filesystem::path(location.folder).parent_path().filename().string() : location.name;
}

bool names_saved_outputs(const std::string& other) {
  const std::string extension = extension_of(other);
  std::error_code absent;
  return std::filesystem::exists(other, absent) || extension == ".npz" || extension == ".npy" || extension == ".json";
}

bool fits(const std::vector<int64_t>& shape, const Port& port) {
  const auto allows = [](int64_t size, const Extent& axis) { return axis.size < 0 || axis.size == size; };
  return !port.shape || std::ranges::equal(shape, *port.shape, allows);
}

// A config's `reshape` gives a tensor one shape for clients and another in the file. This takes it from one to the
// other, if it fits only the first. The open sizes pair up in order, and any that are left over are 1.
Tensor reshaped_for(const Port& to, const Port& from, const Tensor& tensor) {
  if (fits(tensor.shape(), to) || !from.shape || !fits(tensor.shape(), from)) return tensor;
  std::vector<int64_t> open, shape;
  for (int axis = tensor.rank(); axis-- > 0;) {
    if ((*from.shape)[axis].size < 0) open.push_back(tensor.shape()[axis]);
  }
  int64_t* last_open = nullptr;
  shape.reserve(to.shape->size());
  for (const Extent& axis : *to.shape) {
    shape.push_back(axis.size >= 0 ? axis.size : open.empty() ? 1 : open.back());
    if (axis.size >= 0) continue;
    last_open = &shape.back();
    if (!open.empty()) open.pop_back();
  }
  // The file may leave open a size that the config fixes.
  if (const int64_t count = element_count(shape); last_open && count > 0)
    *last_open = *last_open * tensor.size() / count;
  return element_count(shape) == tensor.size() ? tensor.reshaped(shape) : tensor;
}

std::vector<NamedTensor> reshaped_for(const std::vector<Port>& to, const std::vector<Port>& from,
                                      std::vector<NamedTensor> tensors) {
  const PortIndex targets(to), sources(from);
  for (auto& [name, tensor] : tensors) tensor = reshaped_for(targets.named(name), sources.named(name), tensor);
  return tensors;
}

void print_differences(const std::vector<Difference>& differences, const std::optional<Departure>& departure, bool ok,
                       bool as_json) {
  if (as_json) {
    JsonBuilder json;
    json.object([&] {
      json.key("ok").value(ok);
      json.key("outputs").objects(differences, [&](const Difference& difference) {
        json.key("name").value(difference.output);
        json.key("ok").value(difference.ok());
        if (!difference.mismatch.empty()) return json.key("mismatch").value(difference.mismatch);
        json.key("largest_difference").value(difference.largest);
        json.key("share_of_largest_value").value(difference.share);
        json.key("differing_elements").value(difference.elements);
      });
      if (!departure) return;
      json.key("first_difference").object([&] {
        json.key("node").value(departure->node.name);
        json.key("op").value(departure->node.op);
        json.key("value").value(departure->difference.output);
        json.key("share_of_largest_value").value(departure->difference.share);
      });
    });
    return fmt::print("{}", json.text());
  }
  Table table({"output", ">largest difference", ">of largest value", ""});
  for (const Difference& difference : differences) {
    if (!difference.mismatch.empty()) {
      table.add({difference.output, "", "", difference.mismatch});
      continue;
    }
    table.add({difference.output, fmt::format("{:.2g}", difference.largest), fmt::format("{:.2g}", difference.share),
               difference.ok() ? "agrees" : fmt::format("{} elements differ", difference.elements)});
  }
  table.print();
  if (!departure) return;
  const auto& [node, difference] = *departure;
  print_line(fmt::format("\nThe first node that differs is the {}{} that makes '{}': {}", node.op,
                         node.name.empty() ? "" : " '" + node.name + "'", difference.output,
                         difference.mismatch.empty() ? fmt::format("{:.2g} of its largest value", difference.share)
                                                     : difference.mismatch));
}

}  // namespace

bool compare(const CompareOptions& options) {
  const std::string& other = options.remote.address;
  Engine engine(options.load.threads);
  const Model model = load_model(engine, options.load);
  const ModelInfo& own = model.info();
  std::vector<NamedTensor> inputs = gather_inputs(own, options.load.path, options.inputs);

  std::optional<RemoteModel> server;
  ModelInfo served;
  if (!other.empty() && !names_saved_outputs(other)) {
    RemoteOptions remote = options.remote;
    if (remote.model.empty()) remote.model = served_name(options.load.location);
    served = server.emplace(remote).info();
    inputs = reshaped_for(own.inputs, served.inputs, inputs);
  }
  const std::vector<Tensor> here =
      within(describe_run(options.load.path, options.inputs), [&] { return model.run(inputs); });

  std::vector<NamedTensor> expected;
  if (server) {
    expected = server->run(reshaped_for(served.inputs, own.inputs, inputs), options.inputs);
  } else if (!other.empty()) {
    expected = read_saved_outputs(other, own.outputs);
  } else {
    const Progress progress("Running the reference");
    for (const Tensor& value : Model(engine, options.load.path, reference_options()).run(inputs)) {
      expected.push_back({own.outputs[expected.size()].name, value});
    }
  }

  // A config or a saved file may leave out some of the model's outputs, so the expected ones are those that count.
  const PortIndex ports(own.outputs), served_ports(served.outputs);
  std::vector<Difference> differences;
  for (const auto& [name, there] : expected) {
    const Port* port = ports.find(name);
    if (!port) {
      differences.push_back({name, server ? "only the server has it" : "the model has no such output"});
      continue;
    }
    Tensor value = here[port - own.outputs.data()];
    if (server && value.size() == there.size() && !fits(value.shape(), served_ports.named(name)))
      value = value.reshaped(there.shape());
    differences.push_back(difference_of(name, value, there, options.tolerance));
  }
  const bool ok = !differences.empty() && std::ranges::all_of(differences, &Difference::ok);
  const bool searches = !ok && other.empty();
  print_differences(differences,
                    searches ? find_departure(engine, options.load, inputs, options.tolerance) : std::nullopt, ok,
                    options.json);
  return ok;
}

}  // namespace cameo::cli

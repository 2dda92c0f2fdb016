#include "clients/cli/inputs.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>

#include "cameo/onnx_values.h"
#include "clients/cli/invented_inputs.h"
#include "clients/cli/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/json_reader.h"
#include "clients/formats/npy.h"
#include "clients/formats/npz.h"
#include "clients/formats/numbers.h"
#include "clients/formats/port.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

using Inputs = std::vector<NamedTensor>;

// One argument of -i.
struct Source {
  std::string name;  // may be empty
  std::string path;
};

Source parse_source(const std::string& argument) {
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || fs::exists(argument, ignored)) return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

// The input whose name the message holds. Where the name lies depends on the kind of message, which only ports tell.
const Port* port_named_in(std::string_view message, const std::vector<Port>& ports) {
  std::map<DType, std::string> name_by_kind;
  for (const Port& port : ports) {
    const auto [entry, is_new] = name_by_kind.try_emplace(is_container(port.dtype) ? port.dtype : DType::kUndefined);
    if (is_new) entry->second = onnx_value_name(message, port);
    if (entry->second == port.name) return &port;
  }
  return nullptr;
}

NamedTensor read_numbered_input(const fs::path& file, size_t number, const std::vector<Port>& ports) {
  const std::string message = read_file(file);
  const Port* port = port_named_in(message, ports);
  for (size_t i = 0, position = 0; !port && i < ports.size(); ++i) {
    if (!ports[i].has_default && position++ == number) port = &ports[i];
  }
  if (!port) throw bad_input("the model has no input for it; its inputs are {}", list_names(ports));
  return {port->name, parse_onnx_value(message, *port)};
}

// ONNX's test layout.
Inputs read_folder(const std::string& folder, const std::vector<Port>& ports) {
  std::map<size_t, fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    size_t number = 0;
    if (RE2::FullMatch(file.filename().string(), R"(input_(0|[1-9]\d{0,8})\.pb)", &number)) files[number] = file;
  }
  if (files.empty() && !std::ranges::all_of(ports, &Port::has_default)) {
    throw bad_input("this folder has no input_0.pb; give the folder that has, or each file as -i NAME=FILE");
  }
  Inputs inputs;
  for (const auto& file : files) {
    inputs.push_back(
        within(file.second.filename(), [&] { return read_numbered_input(file.second, file.first, ports); }));
  }
  return inputs;
}

Inputs read_archive(const Source& source, const std::vector<Port>& ports) {
  Inputs arrays = read_npz(source.path);
  if (!source.name.empty()) {
    if (arrays.size() > 1) std::erase_if(arrays, [&](const NamedTensor& array) { return array.name != source.name; });
    if (arrays.empty()) throw bad_input("it has no array named '{}'", source.name);
    return {{source.name, arrays[0].tensor}};
  }
  for (const auto& [name, tensor] : arrays) {
    if (!name.starts_with("arr_") || find_port(ports, name)) continue;
    throw bad_input("'{}' was saved without a name; use numpy.savez(file, NAME=array), where the model's inputs are {}",
                    name, list_names(ports));
  }
  return arrays;
}

Inputs read_source(const Source& source, const std::vector<Port>& ports, const InputOptions& options) {
  std::error_code ignored;
  if (fs::is_directory(source.path, ignored)) {
    if (!source.name.empty()) throw bad_input("a folder holds all the inputs; leave out '{}='", source.name);
    return read_folder(source.path, ports);
  }
  const std::string extension = extension_of(source.path);
  if (extension == ".npz") return read_archive(source, ports);

  const bool is_known = extension == ".npy" || extension == ".pb" || extension == ".json" || is_picture(extension);
  const std::string bytes = is_known || !fs::exists(source.path, ignored) ? read_file(source.path) : "";
  if (!is_known) {
    throw bad_input("inputs are read from .npy, .npz, .json, .pb, .jpg, .png and .webp files; save it as one of those");
  }
  if (extension == ".json" && source.name.empty()) return parse_json_inputs(bytes, ports);

  const Port* implied = extension == ".pb" ? port_named_in(bytes, ports) : nullptr;
  if (!implied) implied = sole_input(ports);
  if (source.name.empty() && !implied) throw unnamed_input(ports);
  const Port port = source.name.empty() ? *implied : port_named(ports, source.name);

  if (is_picture(extension))
    return {{port.name, parse_picture(bytes, port, options.dimensions, options.normalization)}};
  if (extension == ".npy") return {{port.name, parse_npy(bytes)}};
  if (extension == ".json") return {{port.name, parse_json_input(bytes, port)}};
  return {{port.name, parse_onnx_value(bytes, port)}};
}

void convert_for(const Port& port, Tensor& tensor) {
  const DType given = tensor.dtype();
  if (given == port.dtype || port.dtype == DType::kUndefined || is_container(port.dtype)) return;
  tensor = within(fmt::format("input '{}'", port.name), [&] { return convert_safely(tensor, port.dtype); });
  print_to_stderr("note",
                  fmt::format("converted input '{}' from {} to {}", port.name, name_of(given), name_of(port.dtype)));
}

const Tensor* find_input(const Inputs& inputs, const std::string& name) {
  const auto found = std::ranges::find(inputs, name, &NamedTensor::name);
  return found == inputs.end() ? nullptr : &found->tensor;
}

Inputs read_sources(const std::vector<Port>& ports, const InputOptions& options) {
  Inputs inputs;
  for (const std::string& argument : options.sources) {
    const Source source = parse_source(argument);
    within(source.path, [&] {
      for (NamedTensor& input : read_source(source, ports, options)) {
        if (find_input(inputs, input.name)) throw bad_input("input '{}' is given twice; leave one out", input.name);
        convert_for(port_named(ports, input.name), input.tensor);
        inputs.push_back(std::move(input));
      }
    });
  }
  return inputs;
}

}  // namespace

Inputs gather_inputs(const std::vector<Port>& ports, const InputOptions& options) {
  Inputs inputs = read_sources(ports, options);
  InputInventor inventor(ports, inputs, options.dimensions);
  for (const Port& port : ports) {
    if (port.has_default || find_input(inputs, port.name)) continue;
    if (options.random) {
      inputs.push_back({port.name, inventor.value_for(port)});
    } else if (options.sources.empty()) {
      throw bad_input("no input was given; use -i NAME=FILE or --random, where the model's inputs are {}",
                      list_names(ports));
    }
  }
  return inputs;
}

std::vector<std::vector<int64_t>> gather_shapes(const std::vector<Port>& ports, const InputOptions& options) {
  const Inputs inputs = read_sources(ports, options);
  const InputInventor inventor(ports, inputs, options.dimensions);
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : ports) {
    if (port.has_default) continue;
    const Tensor* given = find_input(inputs, port.name);
    shapes.push_back(given ? given->shape() : inventor.shape_for(port));
  }
  return shapes;
}

std::string describe_job(const std::string& model, const InputOptions& options) {
  std::string text = model;
  for (const std::string& source : options.sources) {
    text += (&source == &options.sources.front() ? " with " : ", ") + parse_source(source).path;
  }
  return text;
}

}  // namespace cameo::cli

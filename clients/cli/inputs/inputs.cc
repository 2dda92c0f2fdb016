#include "clients/cli/inputs/inputs.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <set>

#include "cameo/onnx_values.h"
#include "clients/cli/inputs/invented_inputs.h"
#include "clients/cli/photos/photo_files.h"
#include "clients/cli/sound/sound_tensors.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/json_reader.h"
#include "clients/formats/npy.h"
#include "clients/formats/npz.h"
#include "tasks/pictures/picture_input.h"
#include "tasks/support/numbers.h"
#include "tasks/support/port.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

using Inputs = std::vector<NamedTensor>;

// Returns the input that a serialized ONNX value names, or null. The name's field depends on the kind of value, and
// only the ports tell which kind that is.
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
  if (!port) throw bad_input("the model has no input for it; its inputs are {}", list_required(ports));
  return {port->name, parse_onnx_value(message, *port)};
}

// Reads a folder in the layout of ONNX's tests: input_0.pb, input_1.pb and so on, or likewise for another `kind`.
Inputs read_folder(const std::string& folder, const std::vector<Port>& ports, const std::string& kind = "input") {
  std::map<size_t, fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    size_t number = 0;
    if (RE2::FullMatch(file.filename().string(), kind + R"(_(0|[1-9]\d{0,8})\.pb)", &number)) files[number] = file;
  }
  if (files.empty() && !std::ranges::all_of(ports, &Port::has_default)) {
    throw bad_input("this folder has no {}_0.pb; give the folder that has it, or each file as -i NAME=FILE", kind);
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
  const PortIndex index(ports);
  for (const auto& [name, tensor] : arrays) {
    if (!name.starts_with("arr_") || index.find(name)) continue;
    throw bad_input("'{}' was saved without a name; use numpy.savez(file, NAME=array), where the model's inputs are {}",
                    name, list_required(ports));
  }
  return arrays;
}

Tensor read_picture(std::string_view file, const Port& port, const ModelInfo& info, const std::string& model_path,
                    const InputOptions& options) {
  const PictureInput input(port, info, model_path, PictureOptions(options.pictures.settings), options.dimensions);
  Tensor pixels = input.prepare(file).tensor;
  if (!input.source().empty())
    print_to_stderr("note", fmt::format("prepared input '{}' as {} says", port.name, input.source()));
  return pixels;
}

// Reads a value that stands in place of a file, as in sr=16000. Text that could be a file's name must be in quotes, so
// that a slip in a name is never taken for a value.
std::optional<Tensor> read_literal(const std::string& text, const Port& port) {
  std::error_code absent;
  if (std::filesystem::exists(text, absent)) return std::nullopt;
  const bool is_json = RE2::FullMatch(text, R"((?s)\[.*\]|".*"|\{.*\})");
  Tensor value;
  if (port.dtype == DType::kString && !is_json) {
    if (RE2::PartialMatch(text, R"(^\S*/\S*$|\.[A-Za-z]\w{1,5}$)")) return std::nullopt;
    value = Tensor::of<std::string>({}, {text});
  } else if (is_json || RE2::FullMatch(text, R"(-?(\d+(\.\d+)?([eE][-+]?\d+)?|Infinity)|NaN|true|false|null)")) {
    value = parse_json_input(text, port);
  } else {
    return std::nullopt;
  }
  std::vector<int64_t> shape = value.shape();
  if (port.shape && !is_container(port.dtype) && shape.size() < port.shape->size()) {
    shape.insert(shape.begin(), port.shape->size() - shape.size(), 1);
    return value.reshaped(shape);
  }
  return value;
}

Inputs read_source(const Source& source, const ModelInfo& info, const std::string& model_path,
                   const InputOptions& options) {
  const std::vector<Port>& ports = info.inputs;
  std::error_code ignored;
  if (fs::is_directory(source.path, ignored)) {
    if (!source.name.empty()) throw bad_input("a folder holds all the inputs; leave out '{}='", source.name);
    return read_folder(source.path, ports);
  }
  if (!source.name.empty()) {
    if (auto value = read_literal(source.path, PortIndex(ports).named(source.name))) return {{source.name, *value}};
  }
  const std::string extension = extension_of(source.path);
  if (extension == ".npz") return read_archive(source, ports);

  const bool is_known =
      extension == ".npy" || extension == ".pb" || extension == ".json" || is_picture(extension) || is_sound(extension);
  const std::string bytes = is_known || !fs::exists(source.path, ignored) ? read_file(source.path) : "";
  if (!is_known) {
    throw bad_input(
        "inputs are read from .npy, .npz, .json, .pb, .jpg, .png, .webp, .wav, .flac, .mp3 and .ogg files, and by "
        "`run` and `infer` from .txt, .jsonl and .csv; save it as one of those");
  }
  if (extension == ".json" && source.name.empty()) return parse_json_inputs(bytes, ports);

  const Port* implied = extension == ".pb" ? port_named_in(bytes, ports) : nullptr;
  if (!implied) implied = sole_input(ports);
  if (source.name.empty() && !implied) throw unnamed_input(ports);
  const Port port = source.name.empty() ? *implied : PortIndex(ports).named(source.name);

  if (is_picture(extension)) return {{port.name, read_picture(bytes, port, info, model_path, options)}};
  if (is_sound(extension)) return {{port.name, read_sound(bytes, port, {info, model_path, options.sample_rate})}};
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

std::map<std::string, Tensor> by_name(const Inputs& inputs) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, tensor] : inputs) tensors.emplace(name, tensor);
  return tensors;
}

void check_picture_flags(const InputOptions& options) {
  const std::string& flag = options.pictures.last_flag;
  if (flag.empty()) return;
  const auto holds_picture = [](const std::string& source) { return is_picture(extension_of(source)); };
  if (std::ranges::none_of(options.sources, holds_picture)) {
    throw bad_input("{} is only for .jpg, .png and .webp files, and -i names none; arrays are used as they are", flag);
  }
  for (const std::string& source : options.sources) {
    if (!holds_picture(source)) print_to_stderr("note", fmt::format("{} is for pictures, not for {}", flag, source));
  }
}

Inputs read_sources(const ModelInfo& info, const std::string& model_path, const InputOptions& options) {
  check_picture_flags(options);
  const PortIndex index(info.inputs);
  std::set<std::string> names;
  Inputs inputs;
  for (const std::string& argument : options.sources) {
    const Source source = parse_source(argument);
    within(source.path, [&] {
      for (NamedTensor& input : read_source(source, info, model_path, options)) {
        if (!names.insert(input.name).second) throw bad_input("input '{}' is given twice; leave one out", input.name);
        convert_for(index.named(input.name), input.tensor);
        inputs.push_back(std::move(input));
      }
    });
  }
  return inputs;
}

}  // namespace

Source parse_source(const std::string& argument) {
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || fs::exists(argument, ignored)) return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

Inputs gather_inputs(const ModelInfo& info, const std::string& model_path, const InputOptions& options) {
  const std::vector<Port>& ports = info.inputs;
  if (!options.text.parameters.empty())
    throw bad_input(
        "--truncate and -p are only for text and other tasks, as are the flags for tables and for finding objects");
  Inputs inputs = read_sources(info, model_path, options);
  InputInventor inventor(ports, inputs, options.dimensions);
  std::map<std::string, Tensor> given = by_name(inputs);
  for (const Port& port : ports) {
    if (port.has_default || !given.try_emplace(port.name).second) continue;
    if (options.random) {
      inputs.push_back({port.name, inventor.value_for(port)});
    } else if (options.sources.empty()) {
      throw bad_input("no input was given; use -i NAME=FILE or --random, where the model's inputs are {}",
                      list_required(ports));
    }
  }
  return inputs;
}

std::vector<std::vector<int64_t>> gather_shapes(const ModelInfo& info, const std::string& model_path,
                                                const InputOptions& options) {
  const std::vector<Port>& ports = info.inputs;
  const Inputs inputs = read_sources(info, model_path, options);
  const InputInventor inventor(ports, inputs, options.dimensions);
  const std::map<std::string, Tensor> given = by_name(inputs);
  std::vector<std::vector<int64_t>> shapes;
  for (const Port& port : ports) {
    if (port.has_default) continue;
    shapes.push_back(given.contains(port.name) ? given.at(port.name).shape() : inventor.shape_for(port));
  }
  return shapes;
}

Inputs read_saved_outputs(const std::string& path, const std::vector<Port>& ports) {
  return within(path, [&] {
    std::error_code absent;
    if (fs::is_directory(path, absent)) return read_folder(path, ports, "output");
    if (extension_of(path) == ".npy" && ports.size() > 1)
      throw bad_input("it holds one array, but the model has {} outputs; save them as .npz", ports.size());
    Inputs outputs = read_source({"", path}, {.inputs = ports}, "", {});
    const PortIndex index(ports);
    std::erase_if(outputs,
                  [&](const NamedTensor& array) { return array.name.ends_with(".labels") && !index.find(array.name); });
    for (auto& [name, tensor] : outputs) {
      const Port* port = index.find(name);
      if (port && port->dtype != DType::kUndefined)
        attempt([&, &value = tensor] { value = convert_safely(value, port->dtype); });
    }
    return outputs;
  });
}

void refuse_overwriting_input(const std::string& output, const std::string& model_path, const InputOptions& options) {
  std::vector<fs::path> read = {model_path};
  for (const std::string& source : options.sources) read.emplace_back(parse_source(source).path);
  for (const fs::path& file : read) {
    std::error_code absent;
    const bool is_in_folder = file.filename().string().starts_with("output_") && file.extension() == ".pb" &&
                              fs::equivalent(output / file.filename(), file, absent);
    if (fs::is_regular_file(file, absent) && !output.empty() &&
        (is_in_folder || fs::equivalent(output, file, absent))) {
      throw bad_input("saving to {} would overwrite {}, which this command reads; choose another name", output,
                      file.string());
    }
  }
}

std::string describe_run(const std::string& model, const InputOptions& options) {
  std::string text = model;
  for (const std::string& source : options.sources) {
    text += (&source == &options.sources.front() ? " with " : ", ") + parse_source(source).path;
  }
  return text;
}

}  // namespace cameo::cli
